// The variants of attention, and the ops that tell it of positions. The first that accepts a call runs it.
#include "runtime/cuda/cuda_backend.h"
#include "runtime/ops/attention.h"
#include "runtime/ops/rope.h"

namespace stapes::cuda {
namespace {

// Seen as one head to a row, padding the heads is padding a matrix.
Matrix stage_heads(CudaBackend& gpu, const Matrix& packed, int head_dim, DType dtype) {
  const int64_t heads = packed.cols / head_dim;
  const int padded = padded_head_dim(head_dim);
  const Matrix by_head = {packed.data, DType::f32, packed.rows * heads, head_dim};
  return {gpu.stage(by_head, dtype, by_head.rows, padded).data, dtype, packed.rows, heads * padded};
}

AttentionInputs stage_inputs(CudaBackend& gpu, AttentionShape shape, std::span<const Tensor> packed, DType dtype) {
  const Matrix q = stage_heads(gpu, packed.front(), shape.head_dim, dtype);
  const Matrix kv = packed.size() == 1 ? q : stage_heads(gpu, packed.back(), shape.head_dim, dtype);
  return {shape, q, kv, packed.front().segments, packed.back().segments};
}

// `operands` is f16, whose gradients are bf16, or f32.
void add_flash_kernels(CudaBackend& gpu, const std::string& name, DType operands) {
  const bool exact = operands == DType::f32;
  const auto accepts = [&gpu, exact](const auto& op, const Call& c) {
    return op.shape.head_dim <= kMaxHeadDim && (exact || gpu.forward_type(c.precision) == DType::f16);
  };
  gpu.add_kernel<Attention>(name, accepts, [&gpu, operands](const Attention& op, const Call& c) {
    flash_attention(gpu.stream(), stage_inputs(gpu, op.shape, c.in, operands), {}, c.out[0].f32(), c.out[1].f32());
  });
  gpu.add_kernel<BiasedAttention>(name, accepts, [&gpu, operands](const BiasedAttention& op, const Call& c) {
    flash_attention(gpu.stream(), stage_inputs(gpu, op.shape, c.in.first(1), operands), BiasedAttention::bias(c),
                    c.out[0].f32(), c.out[1].f32());
  });
  gpu.add_kernel<AttentionGrad>(
      name,
      [&gpu, exact](const AttentionGrad& op, const Call& c) {
        return op.shape.head_dim <= kMaxHeadDim && (exact || gpu.gradient_type(c.precision) == DType::bf16);
      },
      [&gpu, operands, exact](const AttentionGrad& op, const Call& c) {
        const Tensor& d_mixed = c.in[0];
        const Tensor& lse = c.in[2];
        const AttentionInputs inputs = stage_inputs(gpu, op.shape, c.in.subspan(3), operands);
        const Matrix staged = stage_heads(gpu, d_mixed, op.shape.head_dim, exact ? DType::f32 : DType::bf16);
        float* delta = gpu.scratch_floats(lse.size());
        attention_delta(gpu.stream(), d_mixed, c.in[1], op.shape.head_dim, delta);
        flash_attention_grad(gpu.stream(), inputs, {staged, lse.f32(), delta, split_qkv(op.shape, c.out)});
      });
}

}  // namespace

void add_attention_kernels(CudaBackend& gpu) {
  add_flash_kernels(gpu, "flash_mma", DType::f16);
  add_flash_kernels(gpu, "flash_f32", DType::f32);
  gpu.add_kernel<CachedAttention>(
      "block_per_head", [](const CachedAttention& op, const Call&) { return op.shape.head_dim <= kMaxHeadDim; },
      [&gpu](const CachedAttention& op, const Call& c) {
        cached_attention(gpu.stream(), op.shape, c.in[0], c.in[1], c.in[2].i32(), c.in[3].i32(), c.out[0]);
      });
  gpu.add_kernel<Rope>("elementwise", [&gpu](const Rope& op, const Call& c) {
    rope(gpu.stream(), {op.shape, c.in[1].i32(), c.in[2].f32(), op.inverse}, c.in[0], c.out[0]);
  });
  gpu.add_kernel<PositionGates>("team_per_head", [&gpu](const PositionGates&, const Call& c) {
    position_gates(gpu.stream(), c.in[0], {c.in[1], c.in[2].f32(), c.in[3].f32()}, c.out[0]);
  });
}

}  // namespace stapes::cuda
