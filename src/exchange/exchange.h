/* Puts all rows of a pile in a new order, within the memory budget.
 *
 * The order depends on the rows alone: not on their batches, the threads or the budget. Rows are
 * cut by sampled keys into parts, on disk if they must be, and each part is sorted when it is read.
 * A part that is still too large is cut again. */
#ifndef HR_EXCHANGE_H
#define HR_EXCHANGE_H

#include "exchange/ordering.h"
#include "exchange/pile.h"

typedef struct hr_exchange hr_exchange;
typedef struct hr_cursor hr_cursor;

/* A spill with the share of the budget that the input of an exchange may take. */
hr_spill *hr_exchange_spill(const hr_context *context);

/* Takes the parcels of `rows`, each of which can become `type`. Their spill and the ordering's
 * columns outlive the exchange, which must be freed also on failure. Uses the job's threads. */
hr_status hr_exchange_new(hr_exchange **out, hr_context *context, hr_pile *rows,
                          const hr_type *type, const hr_ordering *ordering, hr_error *err);
void hr_exchange_free(hr_exchange *exchange);

/* One or more. Reading a whole number of parts sorts no row twice. */
size_t hr_exchange_parts(const hr_exchange *exchange);
/* How many rows come before a part; for the one past the last, all. */
int64_t hr_exchange_start(const hr_exchange *exchange, size_t part);
/* The bytes that went to disk. */
int64_t hr_exchange_spilled(const hr_exchange *exchange);

/* Reads the rows from number `first` up to `end` of the new order. Any number of cursors may be
 * open, on any threads. NULL when memory is out. */
hr_cursor *hr_cursor_new(const hr_exchange *exchange, int64_t first, int64_t end);
/* NULL after the last batch. */
hr_status hr_cursor_next(hr_cursor *cursor, hr_batch **out, hr_error *err);
void hr_cursor_free(hr_cursor *cursor);

#endif
