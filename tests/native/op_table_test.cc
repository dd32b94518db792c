#include "native/hook/watch/op_table.h"

#include <stdexcept>

#include "tests/native/check.h"

namespace tfndbg::test {
namespace {

OpTable Table() {
  WatchOptions options;
  options.op_patterns = {{"NAMED", {"Log", "Assign*"}},
                         {"EXCLUDED_LAST", {"*::Xla*", "!*Compile*"}},
                         {"EXCLUDED_FIRST", {"!*Compile*", "*::Xla*"}}};
  options.rewrite_prefix = "^_(?=Mkl|Fused)(?:Mkl)?(?:Native)?(?:Fused(?!BatchNorm))?";
  return OpTable(options);
}

TEST(APatternMatchesTheWholeName) {
  const OpTable table = Table();
  for (const char* name : {"Log", "Assign", "AssignAdd"}) CHECK(table.Has(name, "NAMED"));
  for (const char* name : {"Log1p", "log", "_Assign", ""}) CHECK(!table.Has(name, "NAMED"));
}

TEST(AnExclusionWinsWhereverItStands) {
  const OpTable table = Table();
  for (const char* trait : {"EXCLUDED_LAST", "EXCLUDED_FIRST"}) {
    CHECK(table.Has("tensorflow::XlaRunOp", trait));
    CHECK(!table.Has("tensorflow::XlaCompileOp", trait));
    CHECK(!table.Has("tensorflow::AddOp", trait));
  }
}

TEST(AMisspeltTraitIsAnError) {
  bool thrown = false;
  try {
    Table().Has("Log", "NAMDE");
  } catch (const std::out_of_range&) {
    thrown = true;
  }
  CHECK(thrown);
}

TEST(OnlyARewritersPrefixIsTakenOff) {
  const OpTable table = Table();
  CHECK_EQ(table.AskedOp("_MklNativeFusedMatMul"), "MatMul");
  CHECK_EQ(table.AskedOp("_MklNativeFusedBatchNormV3"), "FusedBatchNormV3");
  for (const char* name : {"MatMul", "_Arg", "My_MklOp", ""}) CHECK_EQ(table.AskedOp(name), name);
}

}  // namespace
}  // namespace tfndbg::test
