// The clock, and ways to wait. Where the machine is unknown, they do nothing.

#if defined(__x86_64__)
static ulong ticks(void) { return __builtin_readcyclecounter(); }
static void relax(void) { __builtin_ia32_pause(); }
#elif defined(__aarch64__)
static ulong ticks(void) {
  ulong count;
  __asm__ volatile("mrs %0, cntvct_el0" : "=r"(count));
  return count;
}
static void relax(void) { __asm__ volatile("isb"); }
#else
static ulong ticks(void) { return 0; }
static void relax(void) {}
#endif

#if defined(__linux__) && defined(__x86_64__)
enum { SCHED_YIELD = 24, NANOSLEEP = 35 };
static void system_call(long number, long argument) {
  __asm__ volatile("syscall" : "+a"(number) : "D"(argument), "S"(0L) : "rcx", "r11", "memory");
}
#elif defined(__linux__) && defined(__aarch64__)
enum { SCHED_YIELD = 124, NANOSLEEP = 101 };
static void system_call(long number, long argument) {
  __asm__ volatile("mov x8, %0; mov x0, %1; mov x1, 0; svc 0"
                   : : "r"(number), "r"(argument) : "x0", "x1", "x8", "memory");
}
#else
enum { SCHED_YIELD, NANOSLEEP };
static void system_call(long number, long argument) { relax(); }
#endif

static void yield_core(void) { system_call(SCHED_YIELD, 0); }

static void nap(void) {
  const long seconds_and_nanoseconds[2] = {0, 20000};
  system_call(NANOSLEEP, (long)seconds_and_nanoseconds);
}
