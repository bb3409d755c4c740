/* How types widen. Joining is associative and, but for the order of fields, commutative, so the
 * final type depends neither on the order of the rows nor on how they were cut. */
#ifndef HR_LATTICE_H
#define HR_LATTICE_H

#include "column/batch.h"
#include "column/value.h"

/* Past these, an object is taken for a map and kept as JSON. */
#define HR_MOST_FIELDS 1000
#define HR_MOST_COLUMNS 10000
/* Deeper values are kept as JSON, since Arrow's readers refuse much deeper types. */
#define HR_DEEPEST_COLUMN 32

/* All these return NULL when memory is out. */

/* The narrowest type that holds the values of both, under the name of `a`. */
hr_type *hr_type_join(const hr_type *a, const hr_type *b);
/* The same for the types of two batches, either of which may be NULL. */
hr_type *hr_schema_join(const hr_type *a, const hr_type *b);
hr_type *hr_type_json(const char *name);
/* The type as a source declares it, with `facts` on every node but JSON, which holds lists as they
 * are. */
hr_type *hr_type_declared(const hr_type *type, unsigned facts);
/* The type that one scalar of a document has by itself. */
hr_type *hr_type_of_value(const hr_value *value);
/* The batch's type with HR_FACT_UNMEASURED replaced by what its values show. */
hr_type *hr_batch_measure(const hr_batch *batch);
/* The schema that users see: a struct that never had a field is JSON, as few readers take one. */
hr_type *hr_schema_settle(const hr_type *type);

/* For a type already joined with a value of this kind: whether this one adds nothing to it. */
bool hr_type_covers(const hr_type *type, const hr_value *value);
/* Whether rows already held as `from` must be read again to become `to` without loss: a double
 * column no longer knows which of its values were integers, nor a struct which keys were missing.
 */
bool hr_type_loses(const hr_type *from, const hr_type *to);

#endif
