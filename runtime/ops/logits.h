// Ops on rows of logits: the training loss, and the candidates for a search.
#pragma once

#include "runtime/op.h"

namespace stapes {

// loss[r] = lse[r] - logits[r, targets[r]], where lse is the row's log-sum-exp.
// Inputs: logits, targets i32 [rows, 1]. Outputs: loss and lse, each [rows, 1].
struct CrossEntropy final : Op {
  STAPES_OP("cross_entropy");
  void differentiate(Backward& backward) const override;
};

// d_logits[r, c] = d_loss[r] * (exp(logits[r, c] - lse[r]) - [c = targets[r]]). Inputs: d_loss, logits, targets, lse.
struct CrossEntropyGrad final : Op {
  STAPES_OP("cross_entropy_grad");
};

// The largest logits of each row. Row r gives as many as segment r of `candidates` is long, from 1 to all of them, in
// order of token id; a tie goes to the lower id. A row with a NaN or +inf has an lse that is not finite, and any valid
// ids. Input: logits. Outputs: ids i32 [candidates, 1], their logits [candidates, 1], lse [rows, 1].
struct TopTokens final : Op {
  STAPES_OP("top_tokens");
  explicit TopTokens(Axis axis) : candidates(std::move(axis)) {}

  Axis candidates;
};

struct TopTokenValues {
  Value ids;
  Value logits;
  Value log_sum_exp;
};

Value cross_entropy(Graph& g, Value logits, Value targets);
TopTokenValues top_tokens(Graph& g, Value logits, const Axis& candidates);

}  // namespace stapes
