// Runs every step of a program in one launch.
//
// The tiles of all steps of all runs form one rising sequence of tickets. Each worker has a share of every
// step, which keeps it on the rows that it wrote, and then takes what is left of the others' shares. A worker
// waits only once every tile of the step is claimed, so a run ends however few of its workers ever start.
//
// Defined before this file: the sizes in capitals, `step_ends` and `run_tile`.

typedef struct {
  ulong value, padding[15];  // Alone in its cache lines.
} Counter;

// The start of a working memory.
typedef struct {
  Counter runs;  // How many the host has asked for.
  Counter done;
  Counter claimed[WORKERS];
  ulong clocks[WORKERS][CLOCKS_PER_WORKER];  // When the worker joined the run, then left each step.
} Board;

#define PEEK(counter) __atomic_load_n(&(counter).value, __ATOMIC_ACQUIRE)

#define POLLS_BEFORE_STEALING 24
#define POLLS_BEFORE_YIELDING 1024
#define POLLS_BEFORE_SLEEPING 2048

// On a busy machine, the worker that is being waited for may need this core.
static void back_off(uint polls) {
  if (polls < POLLS_BEFORE_YIELDING) relax();
  else if (polls < POLLS_BEFORE_SLEEPING) yield_core();
  else nap();
}

// Runs what is unclaimed of one worker's share of the tickets from `first` on, and says how many that was.
__attribute__((noinline)) static uint run_share(
    global Board* board, global uchar* weights, global uchar* scratch, uint step, ulong first, uint owner) {
  const uint tiles = step_ends[step + 1] - step_ends[step];
  const ulong start = first + (tiles * owner + WORKERS - 1) / WORKERS;
  const ulong stop = first + (tiles * (owner + 1) + WORKERS - 1) / WORKERS;
  uint count = 0;
  for (;;) {
    const ulong seen = PEEK(board->claimed[owner]);
    const ulong ticket = seen > start ? seen : start;
    if (ticket >= stop) return count;
    if (__sync_bool_compare_and_swap(&board->claimed[owner].value, seen, ticket + 1)) {
      run_tile(step, ticket - first, weights, (global uchar*)board, scratch);
      count++;
    }
  }
}

__attribute__((noinline)) static void work(global Board* board, global uchar* weights, uint worker, ulong run) {
  global uchar* scratch = (global uchar*)board + SCRATCH_START + (ulong)worker * SCRATCH_BYTES;
  const ulong base = (run - 1) * step_ends[STEPS];
  board->clocks[worker][0] = ticks();
  AS_WRITTEN for (uint step = 0; step < STEPS; step++) {
    const ulong first = base + step_ends[step], end = base + step_ends[step + 1];
    uint visited = 0;
    AS_WRITTEN for (uint polls = 0; PEEK(board->done) < end; polls++) {
      if (visited == WORKERS || (visited && polls < POLLS_BEFORE_STEALING)) {
        back_off(polls);
        continue;
      }
      const uint count = run_share(board, weights, scratch, step, first, (worker + visited++) % WORKERS);
      if (count) {
        board->clocks[worker][step + 1] = ticks();
        __sync_fetch_and_add(&board->done.value, (ulong)count);
      }
    }
  }
}

kernel void run(global Board* board, global uchar* weights) {
  work(board, weights, get_group_id(0), PEEK(board->runs));
}
