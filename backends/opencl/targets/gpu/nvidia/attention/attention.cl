// The softmax of tensor-core results. A lane's `float4` is two keys of one row, then the same keys of another.
// The four lanes of a quad hold the same two rows.

INLINE float4 without_keys_from(float4 scores, int count) {
  if (count < 1) scores.xz = -INFINITY;
  if (count < 2) scores.yw = -INFINITY;
  return scores;
}

INLINE float2 greatest_by_row(float2 before, float4 scores) { return fmax(before, fmax(scores.xz, scores.yw)); }
INLINE float2 sum_by_row(float4 weights) { return weights.xz + weights.yw; }

INLINE float2 swap_pair(float2 pair, int distance) {
  return as_float2((uint2)(swap_lanes(as_uint(pair.x), distance), swap_lanes(as_uint(pair.y), distance)));
}

INLINE float2 greatest_in_quad(float2 own) {
  own = fmax(own, swap_pair(own, 1));
  return fmax(own, swap_pair(own, 2));
}

INLINE float2 sum_in_quad(float2 own) {
  own += swap_pair(own, 1);
  return own + swap_pair(own, 2);
}

// While all of a row's keys are masked, their weights must come out as zero and not as NaN.
INLINE float2 finite_base(float2 greatest) { return fmax(greatest, (float2)(-FLT_MAX)); }

INLINE float2 weights2(float2 scores, float2 base) {
  const float2 powers = (scores - base) * M_LOG2E_F;
  return (float2)(power_of_two(powers.x), power_of_two(powers.y));
}

INLINE float4 weights4(float4 scores, float2 base) {
  return (float4)(weights2(scores.lo, base.xx), weights2(scores.hi, base.yy));
}
