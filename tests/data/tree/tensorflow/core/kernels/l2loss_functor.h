namespace tensorflow {

constexpr float kOffset = 0.5;

namespace functor {
template <typename T>
struct Scaled {
  T operator()(T value);
};
}  // namespace functor

}  // namespace tensorflow
