// Rounded correctly, on a device whose own division is a few places off. The remainder of the estimate is
// exact in 32 bits, and says how far off it is. Zeros, infinities and subnormals are left to the device.
static float divide_float(float a, float b) {
  const uint x = as_uint(a), y = as_uint(b);
  const uint x_exponent = x >> 23 & 255, y_exponent = y >> 23 & 255;
  const int x_mantissa = x & 0x7fffff | 0x800000, divisor = y & 0x7fffff | 0x800000;
  const int doubled = x_mantissa < divisor, dividend = x_mantissa << doubled;  // Their ratio is in [1, 2).
  const float reciprocal = 1.0f / divisor;
  const int estimate = (int)(dividend * reciprocal * 0x1p23f);
  const int remainder = as_int(((uint)dividend << 23) - (uint)estimate * divisor);
  const int correction = (int)(remainder * reciprocal);
  const int twice_rest = 2 * (remainder - correction * divisor);  // A quotient is never half-way.
  const uint mantissa = estimate + correction + (twice_rest > divisor) - (twice_rest < -divisor);
  const uint exponent = x_exponent - y_exponent + 127 - doubled;
  const bool is_normal = x_exponent - 1 < 254 && y_exponent - 1 < 254 && exponent - 1 < 254;
  return is_normal ? as_float((x ^ y) & 0x80000000u | ((exponent - 1) << 23) + mantissa) : a / b;
}
