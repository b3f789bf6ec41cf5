// Runs every step of a program in one launch.
//
// The tiles of all steps of all runs form one rising sequence of tickets. Each worker has a share of every
// step, which keeps it on the rows that it wrote, and then takes what is left of the others' shares. A worker
// waits only once every tile of the step is claimed, so a run ends however few of its workers ever start.
//
// Defined before this file: the sizes in capitals, the tables of steps and places, and `call`.

typedef struct {
  ulong value, padding[15];  // Alone in its cache lines.
} Counter;

// The start of a working memory.
typedef struct {
  Counter runs;  // How many the host has asked for.
  // For roles.cl: the address of `lead`, and what it needs. `latest` holds the board whose run began last.
  ulong entry;
  global uchar* weights;
  global Counter* latest;
  ulong is_resuming, padding[12];
  Counter leaders_core, helpers_coming, taken_seats[WORKERS];
  Counter claimed[WORKERS];  // The next ticket of the worker's share.
  Counter done[WORKERS];  // How many tiles the worker has run, of any share.
  global uchar* callers_inputs[INPUTS / 16 * 16 + 16];  // Null for an input that was copied to its place.
  ulong clocks[WORKERS][CLOCKS_PER_WORKER];  // When the worker joined the run, then left each step.
} Board;

#define PEEK(counter) __atomic_load_n(&(counter).value, __ATOMIC_ACQUIRE)
#define SET(counter, to) __atomic_store_n(&(counter).value, to, __ATOMIC_RELEASE)
#define ADD(counter, amount) __sync_fetch_and_add(&(counter).value, (ulong)(amount))
#define SWAP(counter, from, to) __sync_bool_compare_and_swap(&(counter).value, (ulong)(from), (ulong)(to))

#define US_BEFORE_STEALING 2  // A tile runs fastest on its owner, who has the data in cache.

static ulong tiles_done(global Board* board) {
  ulong count = 0;
  for (uint worker = 0; worker < WORKERS; worker++) count += PEEK(board->done[worker]);
  return count;
}

static void find_buffers(global Board* board, global uchar* weights, uint step, global uchar** buffers) {
  AS_WRITTEN for (uint n = step_places[step]; n < step_places[step + 1]; n++) {
    const Place place = places[n];
    global uchar* own = (place.base == IN_WEIGHTS ? weights : (global uchar*)board) + place.offset;
    *buffers++ = place.base >= 0 && board->callers_inputs[place.base] ? board->callers_inputs[place.base] : own;
  }
}

// Runs what is unclaimed of one worker's share of the tickets from `first` on, and says how many that was.
static uint run_share(
    global Board* board, global uchar* scratch, global uchar** buffers, uint step, ulong first, uint owner) {
  const uint tiles = step_ends[step + 1] - step_ends[step];
  const ulong start = first + (tiles * owner + WORKERS - 1) / WORKERS;
  const ulong stop = first + (tiles * (owner + 1) + WORKERS - 1) / WORKERS;
  uint count = 0;
  for (ulong ticket = start; ticket < stop;) {
    const ulong seen = PEEK(board->claimed[owner]);
    ticket = seen > start ? seen : start;
    if (ticket < stop && SWAP(board->claimed[owner], seen, ticket + 1)) {
      call(step_functions[step], ticket++ - first, scratch, buffers);
      count++;
    }
  }
  return count;
}

ONCE void work(global Board* board, global uchar* weights, uint worker, ulong run) {
  global uchar* scratch = (global uchar*)board + SCRATCH_START + (ulong)worker * SCRATCH_BYTES;
  const ulong base = (run - 1) * step_ends[STEPS];
  ulong own_done = PEEK(board->done[worker]);
  const bool has_clock = board->clocks[worker][0] = ticks();
  bool is_owner_away = false;
  AS_WRITTEN for (uint step = 0; step < STEPS; step++) {
    const ulong first = base + step_ends[step], tiles = step_ends[step + 1] - step_ends[step];
    const uint patience = !has_clock || (is_owner_away && tiles > 1) ? 0 : US_BEFORE_STEALING;
    global uchar* buffers[MOST_BUFFERS];
    find_buffers(board, weights, step, buffers);
    uint visited = 0, stolen = 0;
    ulong idle_since = ticks();
    do {
      if (visited == WORKERS || (visited && !stolen && us_since(idle_since) < patience)) {
        back_off(idle_since);
        continue;
      }
      const uint count = run_share(board, scratch, buffers, step, first, (worker + visited) % WORKERS);
      if (count) {
        idle_since = board->clocks[worker][step + 1] = ticks();
        SET(board->done[worker], own_done += count);
        stolen += visited ? count : 0;
      }
      visited++;
    } while (tiles_done(board) < first + tiles);
    // Whoever had to do a whole other share does not wait for its owner next time.
    if (tiles >= WORKERS) is_owner_away = stolen * WORKERS >= tiles;
  }
}
