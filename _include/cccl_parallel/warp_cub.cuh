// Defines warp.cuh for values of up to four words, or for CCCL_WORDS alone.
#include <cub/warp/warp_reduce.cuh>

#include <cccl_parallel/operators.cuh>
#include <cccl_parallel/values/warp.cuh>

namespace cccl {

template <int Words>
struct Packed {
  unsigned words[Words];
};

template <int Words>
struct Combine {
  const void* state;
  int& status;

  __device__ __forceinline__ Packed<Words> operator()(const Packed<Words>& left, const Packed<Words>& right) const {
    alignas(8) Packed<Words> a = left, b = right, result = left;
    status = max(status, cccl_combine(state, &a, &b, &result));
    return result;
  }
};

template <int Words>
__device__ __attribute__((always_inline)) int warp_reduce_words(const void* state, unsigned* words, int count) {
  using WarpReduce = cub::WarpReduce<Packed<Words>>;
  typename WarpReduce::TempStorage unused;  // a full warp works by shuffles alone
  auto& value = *reinterpret_cast<Packed<Words>*>(words);
  int status = 0;
  value = WarpReduce(unused).Reduce(value, Combine<Words>{state, status}, count);
  return status;
}

#define CCCL_INSTANTIATE(Words) template __device__ int warp_reduce_words<Words>(const void*, unsigned*, int);

#if CCCL_WORDS > 4
CCCL_INSTANTIATE(CCCL_WORDS)
#else
CCCL_INSTANTIATE(1) CCCL_INSTANTIATE(2) CCCL_INSTANTIATE(3) CCCL_INSTANTIATE(4)
#endif

}  // namespace cccl
