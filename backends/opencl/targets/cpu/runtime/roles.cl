// Who works on a run. Waking a thread, and being woken by it, takes as long as a small network does. So where it
// can, the host's own thread calls `lead` as worker 0, and work-groups stay a moment to help with the next run.

#define LINGER_US 900

enum { WORK, HELP, ANNOUNCE, LEAD };

static bool has_empty_seat(global Board* board) {
  AS_WRITTEN for (uint seat = 1; seat < WORKERS; seat++)
    if (!PEEK(board->taken_seats[seat])) return true;
  return false;
}

// Begins a run and works until it ends. Or else gives true at once: the host then launches WORKERS groups to
// HELP and calls again. With only one parameter, the compiler has no reason to change how it is called.
__attribute__((used, noinline)) static int lead(global Board* board) {
  if (WORKERS > 1) {
    SET(board->leaders_core, this_core());
    SET(*board->latest, (ulong)board);
  }
  if (!board->is_resuming) {
    ADD(board->runs, 1);
    board->is_resuming = has_empty_seat(board) && SWAP(board->helpers_coming, 0, WORKERS);
    if (board->is_resuming) return true;
  }
  board->is_resuming = false;
  work(board, board->weights, 0, PEEK(board->runs));
  return false;
}

static bool is_on_leaders_core(global Board* board) { return this_core() == PEEK(board->leaders_core); }

static uint take_seat(global Board* board) {
  AS_WRITTEN for (uint seat = 1; seat < WORKERS; seat++)
    if (SWAP(board->taken_seats[seat], 0, 1)) return seat;
  return 0;
}

// Gives the next run, or 0 if none comes soon or another board needs this thread.
static ulong await_run(global Board* board, global Counter* latest, ulong last) {
  for (const ulong start = ticks(); PEEK(board->runs) == last; back_off(start))
    if (us_since(start) > LINGER_US || PEEK(*latest) != (ulong)board) return 0;
  return PEEK(board->runs);
}

ONCE void help(global Board* board, global uchar* weights, global Counter* latest) {
  ulong run = PEEK(board->runs);
  const uint seat = is_on_leaders_core(board) ? 0 : take_seat(board);
  ADD(board->helpers_coming, -1);
  if (!seat) {
    // Were this thread to return, it would take a group that a thread on a free core is waking up for.
    while (PEEK(board->helpers_coming) && tiles_done(board) < run * step_ends[STEPS]) nap();
    return;
  }
  do {
    work(board, weights, seat, run);
    run = await_run(board, latest, run);
  } while (run && !is_on_leaders_core(board));
  SET(board->taken_seats[seat], 0);
}

ONCE void announce(global Board* board, global uchar* weights, global Counter* latest) {
  board->entry = ADDRESS_OF(lead);
  board->weights = weights;
  board->latest = latest;
}

kernel void run(global Board* board, global uchar* weights, global Counter* latest, int role) {
  if (role == WORK) work(board, weights, get_group_id(0), PEEK(board->runs));
  if (role == HELP) help(board, weights, latest);
  if (role == ANNOUNCE) announce(board, weights, latest);
  if (role == LEAD) board->is_resuming = lead(board);  // Never launched, but PoCL drops what no kernel calls.
}
