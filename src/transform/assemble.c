#include "transform/assemble.h"

struct hr_assembled {
    hr_batch *batch;
    size_t column;
    const char *name;
};

void hr_assembly_add(hr_assembly *assembly, const hr_batch *batch, size_t column, const char *name)
{
    struct hr_assembled *added = HR_PUSH(assembly->columns, assembly->count);
    if (added)
        *added = (struct hr_assembled){hr_batch_hold(batch), column, name};
    assembly->failed |= !added;
}

static hr_status assemble(const hr_assembly *assembly, int64_t rows, unsigned facts, hr_batch **out,
                          hr_error *err)
{
    hr_type *type = hr_type_new("", "+s");
    struct ArrowArray array;
    bool ok = hr_array_new(&array, 1, assembly->count, NULL) && type && !assembly->failed;
    array.length = rows;
    if (ok)
        type->facts = facts;
    for (size_t i = 0; ok && i < assembly->count; i++) {
        struct hr_assembled from = assembly->columns[i];
        hr_type *column = hr_type_renamed(from.batch->type->children[from.column], from.name);
        if (column)
            column->whole_document &= assembly->count == 1;
        ok = (type = hr_type_add(type, column)) &&
             hr_array_share(array.children[i], from.batch->array.children[from.column],
                            &from.batch->shared);
    }
    hr_status rc = hr_batch_finish(out, type, &array, ok, err);
    hr_type_free(type);
    return rc;
}

hr_status hr_assembly_finish(hr_assembly *assembly, hr_status rc, int64_t rows, unsigned facts,
                             hr_batch **out, hr_error *err)
{
    *out = NULL;
    if (rc == HR_OK)
        rc = assemble(assembly, rows, facts, out, err);
    for (size_t i = 0; i < assembly->count; i++)
        hr_batch_free(assembly->columns[i].batch);
    free(assembly->columns);
    *assembly = (hr_assembly){0};
    return rc;
}

hr_status hr_column_of_array(hr_batch **out, const hr_type *type, struct ArrowArray *array,
                             hr_error *err)
{
    hr_type *row = hr_type_add(hr_type_new("", "+s"), hr_type_hold(type));
    struct ArrowArray parent;
    bool ok = hr_array_new(&parent, 1, 1, NULL) && array->release;
    parent.length = array->length;
    if (ok)
        *parent.children[0] = *array;
    else
        hr_array_release(array);
    array->release = NULL;
    hr_status rc = hr_batch_finish(out, row, &parent, ok, err);
    hr_type_free(row);
    return rc;
}

hr_status hr_column_of_builder(hr_batch **out, hr_builder *builder, int64_t rows, hr_error *err)
{
    struct ArrowArray array;
    HR_TRY(hr_builder_finish(builder, (uint32_t)rows, NULL, &array, err));
    return hr_column_of_array(out, builder->type, &array, err);
}

hr_status hr_column_of_nulls(hr_batch **out, const hr_type *type, int64_t rows, hr_error *err)
{
    hr_type *row = hr_type_add(hr_type_new("", "+s"), hr_type_hold(type));
    hr_status rc = row ? hr_batch_of_nulls(out, row, rows, err) : hr_no_memory(err);
    hr_type_free(row);
    return rc;
}
