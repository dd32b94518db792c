# The build context is the root of the checkout.
FROM gcr.io/oss-fuzz-base/base-builder:ubuntu-24-04

ENV TFNDBG_CACHE=/opt/tfndbg
RUN python3 -m pip install --no-cache-dir tensorflow-cpu==2.21.0 'numpy<2.6'

COPY . $SRC/tfnative_dbg
# Bazel is fetched now, so that build.sh needs no network.
RUN python3 -m pip install --no-cache-dir $SRC/tfnative_dbg \
 && python3 -c 'from tfnative_dbg.environment.toolchain import BAZEL; BAZEL.require()'

WORKDIR $SRC/tfnative_dbg
# The folder that this file is in. ClusterFuzzLite cannot pass it, so its own is the default.
ARG FOLDER=.clusterfuzzlite
RUN test -d "$FOLDER" || FOLDER=oss-fuzz; ln -s "$PWD/$FOLDER/build.sh" "$SRC/build.sh"
