# To submit to OSS-Fuzz itself, add your homepage, main_repo and primary_contact.
base_os_version: ubuntu-24-04
language: c++
architectures:
  - x86_64
fuzzing_engines:
  - libfuzzer
# The memory sanitizer would need all of the wheel to be instrumented.
sanitizers:
  - address
  - undefined
