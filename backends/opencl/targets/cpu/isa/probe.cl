// The kernel's name says which instructions the compiler may use.
kernel void
#if defined(__AVX512BW__)
avx512
#elif defined(__AVX2__)
avx2
#elif defined(__aarch64__) && defined(__ARM_FEATURE_DOTPROD)
neon_dot
#elif defined(__aarch64__)
neon
#else
plain
#endif
(void) {}
