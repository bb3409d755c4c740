#include "transform/group_table.h"

#include "codec/conform.h"
#include "column/lane.h"

#define BATCH_OVERHEAD 512

static size_t values_column(const hr_grouping *grouping, size_t aggregate)
{
    return grouping->n_keys + aggregate * (grouping->merges ? 2 : 1);
}

static hr_status set_type(hr_group_table *table, const hr_type *type, hr_error *err)
{
    hr_type *held = hr_type_hold(type), *plain = hr_type_new("", "+s");
    for (size_t i = 0; i < type->n_children; i++) {
        hr_builder *builder = hr_builder_new(type->children[i]);
        plain = hr_type_add(plain, builder ? hr_builder_type(builder) : NULL);
        hr_builder_free(builder);
    }
    hr_type_free(table->type);
    hr_type_free(table->plain);
    table->type = held;
    table->plain = plain;
    return plain ? HR_OK : hr_no_memory(err);
}

hr_status hr_group_table_reset(hr_group_table *table, const hr_type *type, hr_error *err)
{
    const hr_grouping *grouping = table->grouping;
    HR_TRY(set_type(table, type, err));
    hr_ordinals_clear(&table->ordinals);
    hr_batches_clear(&table->firsts);
    table->picks.size = table->key_bytes = table->null_number = 0;
    if (!table->cells && !(table->cells = calloc(grouping->n_aggregates + 1, sizeof *table->cells)))
        return hr_no_memory(err);
    for (size_t i = 0; i < grouping->n_aggregates; i++) {
        table->cells[i].aggregate = &grouping->aggregates[i];
        HR_TRY(hr_cells_reset(&table->cells[i], table->plain->children[values_column(grouping, i)],
                              err));
    }
    return HR_OK;
}

static void note_first(hr_group_table *table, size_t row)
{
    hr_buf_put(&table->fresh, &(hr_pick){.row = (uint32_t)row}, sizeof(hr_pick));
}

static uint32_t null_group(hr_group_table *table, size_t row)
{
    if (!table->null_number) {
        table->null_number = ++table->ordinals.count;
        note_first(table, row);
    }
    return table->null_number - 1;
}

HR_INLINE uint32_t group_in(hr_group_table *table, hr_ordinal_slot *slot, uint64_t word,
                            hr_bytes key, size_t row)
{
    if (HR_UNLIKELY(!slot->number)) {
        hr_ordinal_add(&table->ordinals, slot, word, key);
        note_first(table, row);
    }
    return slot->number - 1;
}

static void group_integers(hr_group_table *table, const hr_batch *rows, uint32_t *restrict groups)
{
    const hr_ordinals ordinals = table->ordinals;
    hr_lane lane;
    for (int64_t first = 0; first < rows->array.length; first += HR_LANE_ROWS) {
        hr_lane_load(&lane, rows->type->children[0], rows->array.children[0], first,
                     rows->array.length);
        for (size_t i = 0, row = (size_t)first, count = lane.count; i < count; i++, row++) {
            uint64_t word = (uint64_t)lane.integers[i];
            groups[row] = lane.valid[i] ? group_in(table, hr_ordinal_of_word(&ordinals, word, 8),
                                                   word, (hr_bytes){.size = 8}, row)
                                        : null_group(table, row);
        }
    }
}

HR_INLINE uint32_t group_of_bytes(hr_group_table *table, hr_bytes key, const uint8_t *end,
                                  size_t row)
{
    uint64_t word;
    hr_ordinal_slot *slot = hr_ordinal_of_bytes(&table->ordinals, key, end, &word);
    return group_in(table, slot, word, key, row);
}

HR_INLINE void group_strings(hr_group_table *table, const struct ArrowArray *array, int width,
                             uint32_t *restrict groups)
{
    const void *valid = array->null_count ? array->buffers[0] : NULL, *offsets = array->buffers[1];
    const uint8_t *bytes = array->buffers[2] ? array->buffers[2] : "";
    int64_t first = array->offset, last = first + array->length;
    const uint8_t *end = bytes + hr_load_int(offsets, width, last);
    for (int64_t slot = first; slot < last; slot++) {
        int64_t start = hr_load_int(offsets, width, slot);
        hr_bytes key = {bytes + start, (size_t)(hr_load_int(offsets, width, slot + 1) - start)};
        size_t row = (size_t)(slot - first);
        groups[row] = !valid || hr_bit(valid, slot) ? group_of_bytes(table, key, end, row)
                                                    : null_group(table, row);
    }
}

static hr_status find_groups(hr_group_table *table, const hr_batch *rows, uint32_t *groups,
                             hr_error *err)
{
    const hr_grouping *grouping = table->grouping;
    size_t count = (size_t)rows->array.length;
    if (!grouping->n_keys) {
        memset(groups, (int)null_group(table, 0), count * sizeof *groups);
        return HR_OK;
    }
    if (!hr_ordinals_reserve(&table->ordinals, count))
        return hr_no_memory(err);
    const hr_type *key = rows->type->children[0];
    bool lone = grouping->n_keys == 1 && !key->marker;
    if (lone && hr_lane_takes(key) && key->kind != HR_KIND_FLOAT) {
        group_integers(table, rows, groups);
    } else if (lone && key->kind == HR_KIND_STRING && key->width == 4) {
        group_strings(table, rows->array.children[0], 4, groups);
    } else if (lone && key->kind == HR_KIND_STRING && key->width == 8) {
        group_strings(table, rows->array.children[0], 8, groups);
    } else {
        HR_TRY(hr_keys_make(&table->keys, rows, grouping->keys, grouping->n_keys, err));
        for (size_t row = 0; row < count; row++) {
            hr_bytes bytes = hr_key_at(&table->keys, row);
            groups[row] = group_of_bytes(table, bytes, bytes.data + bytes.size + 8, row);
        }
    }
    return hr_buf_status(&table->ordinals.long_keys, err);
}

static hr_type *plain_keys(const hr_group_table *table)
{
    hr_type *type = hr_type_new("", "+s");
    for (size_t i = 0; i < table->grouping->n_keys; i++)
        type = hr_type_add(type, hr_type_hold(table->plain->children[i]));
    return type;
}

static hr_status keep_keys(hr_group_table *table, const hr_batch *rows, hr_error *err)
{
    size_t count = table->fresh.size / sizeof(hr_pick);
    for (size_t i = 0; i < count; i++)
        hr_buf_put(&table->picks, &(hr_pick){(uint32_t)table->firsts.count, (uint32_t)i},
                   sizeof(hr_pick));
    hr_type *type = plain_keys(table);
    hr_batch *all = NULL, *kept = NULL;
    hr_status rc = type && !table->picks.failed ? HR_OK : hr_no_memory(err);
    if (rc == HR_OK)
        rc = hr_batch_select(&all, rows, table->grouping->columns, table->grouping->n_keys, err);
    if (rc == HR_OK)
        rc = hr_gather(&kept, &all, 1, (const hr_pick *)table->fresh.data, count, NULL, err);
    if (rc == HR_OK && (rc = hr_conform_in_place(&kept, type, err)) == HR_OK) {
        table->key_bytes += hr_batch_bytes(kept) + BATCH_OVERHEAD;
        rc = hr_batches_add(&table->firsts, hr_batch_hold(kept), err);
    }
    hr_batch_free(kept);
    hr_batch_free(all);
    hr_type_free(type);
    return rc;
}

static hr_status add_values(hr_group_table *table, size_t aggregate, const hr_batch *rows,
                            hr_error *err)
{
    hr_cells *cells = &table->cells[aggregate];
    size_t column = values_column(table->grouping, aggregate);
    hr_type *type = hr_type_add(hr_type_new("", "+s"), hr_type_hold(cells->type));
    hr_batch *values = NULL;
    hr_status rc = type ? hr_conform(&values, rows, type, err) : hr_no_memory(err);
    hr_grouped grouped = {
        .values = values,
        .states = table->grouping->merges ? rows->array.children[column + 1] : NULL,
        .groups = (const uint32_t *)table->groups.data,
        .rows = (size_t)rows->array.length,
    };
    if (rc == HR_OK)
        rc = hr_cells_add(cells, grouped, table->ordinals.count, err);
    hr_batch_free(values);
    hr_type_free(type);
    return rc;
}

hr_status hr_group_table_add(hr_group_table *table, const hr_batch *rows, hr_error *err)
{
    table->fresh.size = 0;
    if (!hr_buf_reserve(&table->groups, (size_t)rows->array.length * sizeof(uint32_t)))
        return hr_no_memory(err);
    HR_TRY(find_groups(table, rows, (uint32_t *)table->groups.data, err));
    HR_TRY(hr_buf_status(&table->fresh, err));
    if (table->fresh.size && table->grouping->n_keys)
        HR_TRY(keep_keys(table, rows, err));
    for (size_t i = 0; i < table->grouping->n_aggregates; i++)
        HR_TRY(add_values(table, i, rows, err));
    return HR_OK;
}

size_t hr_group_table_bytes(const hr_group_table *table)
{
    size_t bytes = hr_ordinals_bytes(&table->ordinals) + table->key_bytes + table->picks.size;
    for (size_t i = 0; i < table->grouping->n_aggregates; i++)
        bytes += hr_cells_bytes(&table->cells[i]);
    return bytes;
}

static hr_status get_keys(const hr_group_table *table, size_t first, size_t count, hr_assembly *out,
                          hr_error *err)
{
    hr_type *type = plain_keys(table);
    hr_batch *keys = NULL;
    hr_status rc = !type ? hr_no_memory(err)
                   : table->firsts.count
                       ? hr_gather(&keys, table->firsts.items, table->firsts.count,
                                   (const hr_pick *)table->picks.data + first, count, NULL, err)
                       : hr_batch_of_nulls(&keys, type, 0, err);
    for (size_t i = 0; rc == HR_OK && i < table->grouping->n_keys; i++)
        hr_assembly_add(out, keys, i, NULL);
    hr_batch_free(keys);
    hr_type_free(type);
    return rc;
}

hr_status hr_group_table_get(const hr_group_table *table, size_t first, size_t count, bool final,
                             hr_batch **out, hr_error *err)
{
    hr_assembly columns = {0};
    hr_status rc = get_keys(table, first, count, &columns, err);
    for (size_t i = 0; rc == HR_OK && i < table->grouping->n_aggregates; i++)
        rc = (final ? hr_cells_final : hr_cells_partial)(&table->cells[i], first, count, &columns,
                                                         err);
    return hr_assembly_finish(&columns, rc, (int64_t)count, 0, out, err);
}

void hr_group_table_clear(hr_group_table *table)
{
    for (size_t i = 0; table->cells && i < table->grouping->n_aggregates; i++)
        hr_cells_clear(&table->cells[i]);
    free(table->cells);
    hr_type_free(table->type);
    hr_type_free(table->plain);
    hr_ordinals_clear(&table->ordinals);
    hr_batches_clear(&table->firsts);
    hr_keys_clear(&table->keys);
    hr_buf_free(&table->picks);
    hr_buf_free(&table->groups);
    hr_buf_free(&table->fresh);
}
