// Runs every step of a program in one launch.
//
// The tiles of all steps of all runs form one rising sequence of tickets. Each worker has a share of every
// step, which keeps it on the rows that it wrote, and then takes what is left of the others' shares. A worker
// waits only once every tile of the step is claimed, so a run ends however few of its workers ever start.
//
// A stretch of jumps and steps of one tile is a single ticket. Only its holder knows where the stretch ends,
// so it publishes that in `resume`. A worker that is late goes straight to the latest such point.
//
// Defined before this file: WORKERS, JUMP, the structs of board.py, and `call`.

#define PEEK(counter) __atomic_load_n(&(counter).value, __ATOMIC_ACQUIRE)
#define SET(counter, to) __atomic_store_n(&(counter).value, to, __ATOMIC_RELEASE)
#define ADD(counter, amount) __sync_fetch_and_add(&(counter).value, (ulong)(amount))
#define SWAP(counter, from, to) __sync_bool_compare_and_swap(&(counter).value, (ulong)(from), (ulong)(to))

#define US_BEFORE_STEALING 2  // A tile runs fastest on its owner, who has the data in cache.
#define STEP_BITS 24  // Of `resume`. The others are the low bits of the step's first ticket.

typedef struct {
  ulong ticket;
  uint step;
} Position;

static ulong tiles_done(global Board* board) {
  ulong count = 0;
  for (uint worker = 0; worker < WORKERS; worker++) count += PEEK(board->done[worker]);
  return count;
}

static void publish(global Board* board, ulong ticket, uint step) { SET(board->resume, ticket << STEP_BITS | step); }

static Position latest_position(global Board* board, ulong nearby_ticket) {
  const ulong word = PEEK(board->resume), step = word & ((1 << STEP_BITS) - 1);
  return (Position){nearby_ticket + ((long)(word - step - (nearby_ticket << STEP_BITS)) >> STEP_BITS), step};
}

static void tally(global Board* board, uint step, uint tiles) {
  if (!board->tallies) return;
  const ulong now = ticks(), before = __atomic_exchange_n(&board->last_tick.value, now, __ATOMIC_RELAXED);
  __sync_fetch_and_add(&board->tallies[step].ticks, now - before);
  __sync_fetch_and_add(&board->tallies[step].tiles, tiles);
}

// Runs steps up to the end, or up to one of more tiles than `most_tiles`, and gives that one's number.
ONCE uint run_stretch(global Board* board, global uchar* scratch, uint step, uint most_tiles) {
  for (TableRow row; (row = board->steps[step]).tiles && row.tiles <= most_tiles;) {
    global ulong* buffers = board->buffers + row.first_buffer;
    AS_WRITTEN for (uint tile = 0; row.function != JUMP && tile < row.tiles; tile++)
      call(row.function, tile, scratch, buffers);
    tally(board, step, row.tiles);
    step = row.function == JUMP && *(global int*)*buffers ? row.jumps_to : step + 1;
  }
  return step;
}

// Runs what is unclaimed of one worker's share of a step, and says how many tiles that was.
static uint run_share(global Board* board, global uchar* scratch, Position at, uint owner) {
  const TableRow row = board->steps[at.step];
  const ulong start = at.ticket + (row.tiles * owner + WORKERS - 1) / WORKERS;
  const ulong stop = at.ticket + (row.tiles * (owner + 1) + WORKERS - 1) / WORKERS;
  uint count = 0;
  for (ulong ticket = start; ticket < stop;) {
    const ulong seen = PEEK(board->claimed[owner]);
    ticket = seen > start ? seen : start;
    if (ticket >= stop || !SWAP(board->claimed[owner], seen, ticket + 1)) continue;
    if (row.tiles == 1) publish(board, stop, run_stretch(board, scratch, at.step, 1));
    else call(row.function, ticket - at.ticket, scratch, board->buffers + row.first_buffer);
    ticket++, count++;
  }
  if (count && row.tiles > 1) tally(board, at.step, count);
  return count;
}

ONCE void begin_run(global Board* board) {
  if (board->tallies) SET(board->last_tick, ticks());
  publish(board, tiles_done(board), 0);
  ADD(board->runs, 1);
}

// Gives how many times the workers had to meet.
ONCE uint work(global Board* board, uint worker) {
  uint meetings = 0;
  global uchar* scratch = board->scratch + worker * board->scratch_bytes;
  ulong own_done = PEEK(board->done[worker]);
  bool is_owner_away = false;
  Position at = latest_position(board, tiles_done(board));
  for (uint tiles; (tiles = board->steps[at.step].tiles); meetings++) {
    ulong idle_since = ticks();
    const uint patience = !idle_since || (is_owner_away && tiles > 1) ? 0 : US_BEFORE_STEALING;
    uint visited = 0, stolen = 0;
    do {
      if (visited == WORKERS || (visited && !stolen && us_since(idle_since) < patience)) {
        back_off(idle_since);
        continue;
      }
      const uint count = run_share(board, scratch, at, (worker + visited) % WORKERS);
      if (count) {
        idle_since = ticks();
        SET(board->done[worker], own_done += count);
        stolen += visited ? count : 0;
      }
      visited++;
    } while (tiles_done(board) < at.ticket + tiles);
    // Whoever had to do a whole other share does not wait for its owner next time.
    if (tiles >= WORKERS) is_owner_away = stolen * WORKERS >= tiles;
    at = tiles == 1 ? latest_position(board, at.ticket) : (Position){at.ticket + tiles, at.step + 1};
  }
  // The end may have been published by a worker that has yet to count its stretch. The next run needs that count.
  for (const ulong start = ticks(); tiles_done(board) < at.ticket;) back_off(start);
  return meetings;
}
