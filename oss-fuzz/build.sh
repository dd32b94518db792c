#!/bin/bash -eu
# Builds a fuzzer in $OUT for each line of targets.txt, with $CXX, $CXXFLAGS and $LIB_FUZZING_ENGINE.
TFNDBG_CLANG=$CXX python3 -P -m tfnative_dbg.fuzz.oss_fuzz "$SRC/tfnative_dbg/oss-fuzz/targets.txt"
