/* Python's literals, which is how Data Prep Kit's users type dicts and lists. */
#ifndef HR_LITERAL_H
#define HR_LITERAL_H

#include "base/json.h"

/* Takes JSON too. NULL if the text is neither. */
json_t *hr_parse_literal(const char *text);

#endif
