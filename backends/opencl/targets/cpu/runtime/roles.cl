// Who works on a run. Waking a thread, and being woken by it, takes as long as a small network does. So where it
// can, the host's own thread calls `lead` as worker 0. Work-groups are its helpers: each takes a seat, which is
// a worker's number, and after a run it lingers for the next one if runs come in quick succession.

#define LEAST_LINGER_US 100
#define MOST_LINGER_US 900
#define SHORTEST_HELPED_US 200  // A shorter run would be all but over before helpers have woken.

enum { WORK, HELP, ANNOUNCE, BEGIN, LEAD };

static bool has_empty_seat(global Board* board) {
  AS_WRITTEN for (uint seat = 1; seat < WORKERS; seat++)
    if (!PEEK(board->taken_seats[seat])) return true;
  return false;
}

// Judges by the last run, and the pause after it. Helpers spin no longer between runs than they work in one.
static bool wants_helpers(global Board* board) {
  const ulong took = (board->last_end - board->last_start) / ticks_per_us();
  const ulong linger = board->tallies || took > MOST_LINGER_US ? MOST_LINGER_US
                       : took > LEAST_LINGER_US                ? took
                                                               : LEAST_LINGER_US;
  const bool is_busy = board->tallies || us_since(board->last_end) < linger;
  __atomic_store_n(&board->linger_us, is_busy ? linger : 0, __ATOMIC_RELAXED);
  return is_busy || !board->last_end || took > SHORTEST_HELPED_US;
}

// Short steps can be faster on one core, by how much depends on how far apart the cores are. So runs are grouped
// into windows, and now and then one window tries the other way. The results are the same either way.
#define WINDOW_RUNS 16
#define WINDOW_US 300  // Long enough for helpers to wake.
#define WINDOWS_PER_TRIAL 64
#define MOST_US_PER_MEETING 4  // With longer steps, sharing them is sure to pay.

static void learn(global Board* board, ulong took) {
  global ulong* shortest = board->shortest;
  const bool is_alone = board->is_alone, is_trial = board->windows % WINDOWS_PER_TRIAL == 1;
  if (!board->window_runs++) board->window_start = board->last_start, shortest[is_alone] = took;
  if (took < shortest[is_alone]) shortest[is_alone] = took;
  const bool is_hopeless = is_alone && is_trial && board->window_runs > 2 && shortest[1] > 2 * shortest[0];
  if (!is_hopeless && (board->window_runs < WINDOW_RUNS || us_since(board->window_start) < WINDOW_US)) return;
  board->window_runs = 0;
  if (++board->windows % WINDOWS_PER_TRIAL == 1)
    board->is_alone = !is_alone && shortest[0] < board->meetings * MOST_US_PER_MEETING * ticks_per_us();
  else if (is_trial) board->is_alone = shortest[1] && shortest[1] < shortest[0];
  if (board->windows % WINDOWS_PER_TRIAL == 1 && !is_alone) shortest[1] = 0;
}

static void run_alone(global Board* board) {
  if (board->tallies) SET(board->last_tick, ticks());
  run_stretch(board, board->scratch, 0, UINT_MAX);
}

// Begins a run and works until it ends. Or else gives true at once: the host then launches WORKERS groups to
// HELP and calls again. With only one parameter, the compiler has no reason to change how it is called.
__attribute__((used, noinline)) static int lead(global Board* board) {
  if (WORKERS == 1) {
    run_alone(board);
    return false;
  }
  if (!board->is_alone) {
    SET(board->leaders_core, this_core());
    SET(*board->latest, (ulong)board);
  }
  if (!board->is_alone && !board->is_resuming) {
    const bool wants = wants_helpers(board);
    begin_run(board);
    board->is_resuming = wants && has_empty_seat(board) && SWAP(board->helpers_coming, 0, WORKERS);
    if (board->is_resuming) return true;
  }
  board->is_resuming = false;
  board->last_start = ticks();
  if (board->is_alone) run_alone(board);
  else board->meetings = work(board, 0);
  board->last_end = ticks();
  if (!board->tallies) learn(board, board->last_end - board->last_start);
  return false;
}

static bool is_on_leaders_core(global Board* board) { return this_core() == PEEK(board->leaders_core); }

static uint take_seat(global Board* board) {
  AS_WRITTEN for (uint seat = 1; seat < WORKERS; seat++)
    if (SWAP(board->taken_seats[seat], 0, 1)) return seat;
  return 0;
}

// Gives the next run, or 0 if none comes soon or another board needs this thread.
static ulong await_run(global Board* board, ulong last) {
  const ulong linger = __atomic_load_n(&board->linger_us, __ATOMIC_RELAXED);
  for (const ulong start = ticks(); PEEK(board->runs) == last; back_off(start))
    if (us_since(start) >= linger || PEEK(*board->latest) != (ulong)board) return 0;
  return PEEK(board->runs);
}

ONCE void help(global Board* board) {
  ulong run = PEEK(board->runs);
  const uint seat = is_on_leaders_core(board) ? 0 : take_seat(board);
  ADD(board->helpers_coming, -1);
  if (!seat) {
    // Were this thread to return, it would take a group that a thread on a free core is waking up for.
    const ulong start = ticks();
    while (PEEK(board->helpers_coming) && us_since(start) < MOST_LINGER_US) nap();
    return;
  }
  do {
    work(board, seat);
    run = await_run(board, run);
  } while (run && !is_on_leaders_core(board));
  SET(board->taken_seats[seat], 0);
}

ONCE void announce(global Board* board, global Counter* latest) {
  board->own_address = (ulong)board;
  board->entry = ADDRESS_OF(lead);
  board->latest = latest;
}

kernel void run(global Board* board, global Counter* latest, int role) {
  if (role == WORK) work(board, get_group_id(0));
  if (role == HELP) help(board);
  if (role == ANNOUNCE) announce(board, latest);
  if (role == BEGIN) begin_run(board);
  if (role == LEAD) board->is_resuming = lead(board);  // Never launched, but PoCL drops what no kernel calls.
}
