// Our own body for a virtual function of an object that the stock file has registered.
#include "tensorflow/core/common_runtime/executor_factory.h"

namespace tensorflow {
namespace {

struct DefaultExecutorRegistrar {
  struct Factory : ExecutorFactory {
    absl::Status NewExecutor(const LocalExecutorParams&, const Graph&,
                             std::unique_ptr<Executor>*) override {
      return absl::UnimplementedError("our executor");
    }
  };

  // A second registration under this name would abort.
  DefaultExecutorRegistrar() { ExecutorFactory::Register("DEFAULT", new Factory); }
} registrar;

}  // namespace
}  // namespace tensorflow
