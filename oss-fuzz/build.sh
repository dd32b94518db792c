#!/bin/bash -eu
# Builds a fuzzer in $OUT for each line of targets.txt, with $CXX, $CXXFLAGS and $LIB_FUZZING_ENGINE.
# OSS-Fuzz runs this through a link in $SRC.
folder=$(dirname "$(readlink -f "$0")")
TFNDBG_CLANG=$CXX python3 -P -m tfnative_dbg.fuzz.oss_fuzz "$folder/targets.txt"
