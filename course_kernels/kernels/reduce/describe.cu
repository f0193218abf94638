// Never launched. Compiling it checks an operator, and its symbol tells the launcher three things about it.

using State = decltype(Op().identity());
using Result = decltype(Op().finish(Op().combine(Op().identity(), Op().lift(0.0f, 0LL)), 0LL));

template <typename Operator>
constexpr auto commutes(int) -> decltype(bool(Operator::COMMUTATIVE)) { return Operator::COMMUTATIVE; }
template <typename Operator>
constexpr bool commutes(long) { return false; }

template <int STATE_BYTES = sizeof(State), int COMMUTATIVE = commutes<Op>(0)>
__global__ void describe(Result* out) {
    State one = Op().lift(0.0f, 0LL), two = Op().combine(one, one);
    *out = Op().finish(two, 2LL);
}
