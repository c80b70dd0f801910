#include "tests/backend/op_cases.h"

#include <fmt/core.h>

#include <cmath>

#include "runtime/ops/attention.h"
#include "runtime/ops/conv.h"
#include "runtime/ops/elementwise.h"
#include "runtime/ops/indexing.h"
#include "runtime/ops/linear.h"
#include "runtime/ops/logits.h"
#include "runtime/ops/norm.h"
#include "runtime/ops/optimizer.h"
#include "runtime/ops/scan.h"
#include "tests/support/support.h"

namespace stapes::test {
namespace {

using Cases = std::vector<NamedCase>;
using Values = std::vector<Value>;
using enum NamedCase::Gradient;

constexpr bool kProducts = true;
constexpr bool kExact = false;

void add_linear_cases(Cases& cases) {
  struct Shape {
    int32_t rows, n, k;
  };
  for (const DType dtype : {DType::f32, DType::f16, DType::bf16, DType::i8}) {
    for (const Shape s : {Shape{1, 67, 96}, Shape{5, 33, 160}, Shape{17, 7, 19}, Shape{70, 72, 64}}) {
      cases.push_back(
          {fmt::format("linear_{}_{}x{}x{}", name_of(dtype), s.rows, s.n, s.k), checked, kProducts, [=](OpCase& c) {
             const Value x = c.random(c.axis({s.rows}), s.k);
             const Value w = c.weight(s.n, s.k, dtype, s.rows <= 5 ? 32 : s.k);
             return Values{linear(c.g, x, w, s.rows == 5 ? Value() : c.weight(1, s.n))};
           }});
    }
  }
  for (const int32_t rows : {3, 37}) {
    cases.push_back({fmt::format("linear_gelu_residual_{}", rows), checked, kProducts, [=](OpCase& c) {
                       const Value x = c.random(c.axis({rows}), 64);
                       const Value y = linear(c.g, x, c.weight(64, 64, DType::f16), c.weight(1, 64));
                       return Values{add(c.g, x, activate(c.g, y, Activation::gelu))};
                     }});
  }
}

void add_conv_cases(Cases& cases) {
  cases.push_back({"conv_waveform", none, kProducts, [](OpCase& c) {
                     return Values{conv(c.g, c.random(c.axis({10, 403, 77}), 1), c.weight(40, 10), {}, 10, 5)};
                   }});
  for (const DType dtype : {DType::f32, DType::f16, DType::bf16, DType::i8}) {
    cases.push_back({fmt::format("conv_{}", name_of(dtype)), none, kProducts, [=](OpCase& c) {
                       const Value y = conv(c.g, c.random(c.axis({3, 140, 8}), 32), c.weight(40, 96, dtype, 96),
                                            c.weight(1, 40), 3, 2);
                       return Values{activate(c.g, y, Activation::gelu)};
                     }});
  }
  cases.push_back({"conv_odd_channels", none, kProducts, [](OpCase& c) {
                     return Values{
                         conv(c.g, c.random(c.axis({9, 2}), 5), c.weight(7, 10, DType::f16), c.weight(1, 7), 2, 2)};
                   }});
  struct Shape {
    int32_t width, size;
    DType dtype;
  };
  for (const Shape s : {Shape{48, 16, DType::f16}, Shape{8, 128, DType::bf16}, Shape{5, 3, DType::f32}}) {
    cases.push_back({fmt::format("grouped_conv_{}x{}", s.width, s.size), none, kProducts, [=](OpCase& c) {
                       const Value x = c.random(c.axis({1, 70, 9}), 2 * s.width);
                       const Value w = c.weight(2 * s.width, s.size * s.width, s.dtype);
                       const Value y = grouped_conv(c.g, x, w, c.weight(1, 2 * s.width), s.size, 2);
                       return Values{add(c.g, x, activate(c.g, y, Activation::gelu))};
                     }});
  }
  cases.push_back({"mean_pool", none, kExact,
                   [](OpCase& c) { return Values{mean_pool(c.g, c.random(c.axis({1, 9, 4}), 37), 4)}; }});
}

void add_norm_cases(Cases& cases) {
  for (const int64_t cols : {5, 64, 1030}) {
    cases.push_back({fmt::format("layer_norm_{}", cols), checked, kExact, [=](OpCase& c) {
                       const Value x = c.random(c.axis({2, 9}), cols, 3);
                       const Value y = layer_norm(c.g, x, c.weight(1, cols), c.weight(1, cols), 1e-5F);
                       return Values{cols == 64 ? activate(c.g, y, Activation::gelu) : add(c.g, x, y)};
                     }});
  }
  cases.push_back(
      {"segment_norm", none, kExact, [](OpCase& c) {
         const Value x = c.random(c.axis({1, 700, 33}), 37);
         // A mean well away from zero would expose a variance taken as E[x^2] - E[x]^2 in f32.
         for (float& value : c.data(x)) value += 30;
         return Values{activate(c.g, segment_norm(c.g, x, c.weight(1, 37), c.weight(1, 37), 1e-5F), Activation::gelu)};
       }});
}

void add_attention_cases(Cases& cases) {
  for (const AttentionShape s :
       {AttentionShape{2, 2, 64, false}, AttentionShape{4, 2, 32, true}, AttentionShape{1, 1, 80, true},
        AttentionShape{1, 1, 120, false}, AttentionShape{2, 1, 128, false}, AttentionShape{3, 3, 6, true}}) {
    const std::string name = fmt::format("{}of{}x{}", s.kv_heads, s.heads, s.head_dim);
    cases.push_back({(s.causal ? "causal_attention_" : "self_attention_") + name, checked, kProducts, [=](OpCase& c) {
                       return Values{
                           self_attention(c.g, c.random(c.axis({1, 67, 15}), s.query_width() + 2 * s.key_width()), s)};
                     }});
    const AttentionShape full{s.heads, s.kv_heads, s.head_dim, false};
    cases.push_back({"cross_attention_" + name, checked, kProducts, [=](OpCase& c) {
                       const Value q = c.random(c.axis({3, 1, 18}), s.query_width());
                       return Values{cross_attention(c.g, q, c.random(c.axis({70, 5, 1}), 2 * s.key_width()), full)};
                     }});
    cases.push_back(
        {"cached_attention_" + name, none, kProducts, [=](OpCase& c) {
           const Axis rows = c.axis({4});
           const Value qkv = c.random(rows, s.query_width() + 2 * s.key_width());
           const Value empty = c.random(c.axis({151}), 2 * s.key_width(), 1, s.causal ? DType::f32 : DType::f16);
           const Value cache = scatter_rows(c.g, empty, qkv, c.integers(rows, 1, {150, -1, 0, 37}), s.query_width());
           std::vector<int32_t> slots(140);
           for (size_t i = 0; i < slots.size(); ++i) slots[i] = static_cast<int32_t>(i * 37 % 151);
           const Value spans = c.integers(rows, 2, {0, 1, 1, 139, 1, 139, 100, 33});
           return Values{cached_attention(c.g, qkv, cache, c.integers(c.axis({140}), 1, slots), spans, full), cache};
         }});
  }
}

void add_elementwise_cases(Cases& cases) {
  using A = Activation;
  for (const A activation : {A::gelu, A::gelu_tanh, A::relu, A::silu, A::sigmoid, A::tanh}) {
    // A finite difference across relu's corner is wrong, so its inputs keep clear of zero.
    cases.push_back({fmt::format("activation_{}", static_cast<int>(activation)), checked, kExact, [=](OpCase& c) {
                       const Value x = c.random(c.axis({7}), 131, 4);
                       for (float& value : c.data(x))
                         value += std::copysign(activation == A::relu ? 0.5F : 0.0F, value);
                       return Values{activate(c.g, x, activation)};
                     }});
  }
  cases.push_back({"add_multiply_fill", checked, kExact, [](OpCase& c) {
                     const Axis rows = c.axis({3, 2});
                     const Value a = c.random(rows, 33);
                     return Values{
                         add(c.g, multiply(c.g, a, c.random(rows, 33)), multiply(c.g, a, fill_like(c.g, a, 0.5F)))};
                   }});
  cases.push_back({"dropout", checked, kExact, [](OpCase& c) {
                     const Axis rows = c.axis({3, 1, 20});
                     return Values{
                         dropout(c.g, c.random(rows, 37), c.integers(rows.per_segment(), 1, {7, -9, 11}), 0.25F, 3)};
                   }});
}

void add_indexing_cases(Cases& cases) {
  for (const DType dtype : {DType::f32, DType::f16, DType::bf16, DType::i8}) {
    cases.push_back(
        {fmt::format("gather_rows_{}", name_of(dtype)), dtype == DType::f32 ? checked : none, kExact, [=](OpCase& c) {
           return Values{gather_rows(c.g, c.weight(11, 96, dtype), c.integers(c.axis({5}), 1, {10, 0, -1, 3, 10}))};
         }});
  }
  cases.push_back({"columns", checked, kExact, [](OpCase& c) {
                     const Value x = c.random(c.axis({4}), 41);
                     return Values{columns(c.g, x, 3, 21), columns(c.g, x, -2, 50)};
                   }});
}

void add_logit_cases(Cases& cases) {
  for (const int32_t vocabulary : {3, 5003}) {
    cases.push_back({fmt::format("cross_entropy_{}", vocabulary), checked, kExact, [=](OpCase& c) {
                       const Axis rows = c.axis({3});
                       return Values{cross_entropy(c.g, c.random(rows, vocabulary, 3),
                                                   c.integers(rows, 1, {0, vocabulary - 1, 1}))};
                     }});
    cases.push_back({fmt::format("top_tokens_{}", vocabulary), none, kExact, [=](OpCase& c) {
                       const Value logits = c.random(c.axis({4}), vocabulary, 3);
                       // Rounding makes ties, and the shift gives the all-negative logits that GPT-2 has.
                       for (float& logit : c.data(logits)) logit = std::round(logit * 2) / 2 - 100;
                       const Axis candidates =
                           c.axis({1, std::min(vocabulary, 10), std::min(vocabulary, 300), vocabulary});
                       const TopTokenValues top = top_tokens(c.g, logits, candidates);
                       return Values{top.ids, top.logits, top.log_sum_exp};
                     }});
  }
}

void add_optimizer_cases(Cases& cases) {
  for (const float deviation : {1e-3F, 1.0F, INFINITY}) {
    const char* name = deviation < 1 ? "adamw" : deviation == 1 ? "adamw_clipped" : "adamw_skips_overflow";
    cases.push_back(
        {name, none, kExact, [=](OpCase& c) {
           constexpr int64_t kCount = 9001;
           const Axis one = Axis::fixed(1);
           const Value v = c.random(one, kCount, 1e-4F);
           for (float& value : c.data(v)) value = std::fabs(value);
           const Value g =
               c.g.emit(Accumulate(), {c.random(one, kCount, 1e-3F), c.random(one, kCount, std::min(deviation, 1.0F))});
           const Value squares = std::isinf(deviation) ? c.floats(one, 1, {deviation}) : c.g.emit(SumSquares(), {g});
           return c.g.apply(std::make_shared<AdamW>(AdamWSettings{.weight_decay = 0.1F}),
                            {c.random(one, kCount, 0.02F), c.random(one, kCount, 1e-2F), v, g, squares,
                             c.floats(one, 3, {0.01F, 0.3F, 0.02F})});
         }});
  }
}

void add_scan_cases(Cases& cases) {
  cases.push_back({"scan_with_attention", checked, kProducts, [](OpCase& c) {
                     const Axis time = c.axis({4, 1, 6});
                     const ScanInputs inputs{.states = {c.random(time.per_segment(), 8)},
                                             .sequences = {c.random(time, 8)},
                                             .constants = {c.weight(8, 8), c.random(c.axis({2, 5, 3}), 16)}};
                     return scan(c.g, inputs, [](Graph& g, const ScanInputs& in) {
                       const Value context = cross_attention(g, in.states[0], in.constants[1], {2, 2, 4});
                       const Value next =
                           activate(g, add(g, linear(g, context, in.constants[0]), in.sequences[0]), Activation::tanh);
                       return StepResult{.states = {next}, .outputs = {next, context}};
                     });
                   }});
}

}  // namespace

std::vector<NamedCase> op_cases() {
  Cases cases;
  for (const auto add_cases :
       {add_linear_cases, add_conv_cases, add_norm_cases, add_attention_cases, add_elementwise_cases,
        add_indexing_cases, add_logit_cases, add_optimizer_cases, add_scan_cases}) {
    add_cases(cases);
  }
  return cases;
}

}  // namespace stapes::test
