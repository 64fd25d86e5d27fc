/* SPDX-License-Identifier: Apache-2.0 */
#include "template.h"

#include <http_protocol.h>

typedef struct scope_t {
    const json_t *values;
    const struct scope_t *outer;
} scope_t;

static const json_t *look_up(const scope_t *scope, const char *key)
{
    const json_t *value = NULL;

    for (; scope && !value; scope = scope->outer) {
        value = json_object_get(scope->values, key);
    }
    return value;
}

/* Whether the rest of a tag is this word. */
static int is_word(const char *rest, const char *word)
{
    return word && strncmp(rest, word, strlen(word)) == 0
           && rest[strlen(word)] == '}';
}

static const char *print_time(double seconds, apr_pool_t *p)
{
    if (seconds >= 120) {
        return apr_psprintf(p, "%.0f min", seconds / 60);
    }
    if (seconds >= 1) {
        return apr_psprintf(p, "%.1f s", seconds);
    }
    if (seconds > 0 && seconds < 0.01) {
        return apr_psprintf(p, "%.2f ms", seconds * 1000);
    }
    return apr_psprintf(p, "%.0f ms", seconds * 1000);
}

static const char *print(const json_t *value, const char *format, apr_pool_t *p)
{
    if (is_word(format, "|time")) {
        return print_time(json_number_value(value), p);
    }
    if (is_word(format, "|rate")) {
        return apr_psprintf(p, "%.1f", json_number_value(value));
    }
    if (json_is_integer(value)) {
        return apr_off_t_toa(p, (apr_off_t)json_integer_value(value));
    }
    if (json_is_real(value)) {
        return apr_psprintf(p, "%f", json_real_value(value));
    }
    return json_is_string(value) ? json_string_value(value) : "";
}

static apr_size_t repeats(const json_t *value, const char *test)
{
    if (*test == '=') {
        return is_word(test + 1, json_string_value(value));
    }
    if (json_is_array(value)) {
        return json_array_size(value);
    }
    return json_is_object(value) || json_is_true(value)
           || json_string_length(value) || json_number_value(value) != 0;
}

static const char *after_tag(const char *tag)
{
    return tag + strcspn(tag, "}") + strlen("}}");
}

static const char *after_section(const char *text)
{
    for (int depth = 1; depth; text = after_tag(text)) {
        text = ap_strstr_c(text, "{{") + strlen("{{");
        depth += (*text == '#' || *text == '^') - (*text == '/');
    }
    return text;
}

/* Up to the end of the text, or of the section that it lies in. */
/* NOLINTNEXTLINE(misc-no-recursion): as deep as the template's sections */
static void fill(request_rec *r, const char *text, const scope_t *scope)
{
    for (const char *tag; (tag = ap_strstr_c(text, "{{"));) {
        const char *kind = tag + strlen("{{");
        int is_section = *kind == '#' || *kind == '^';
        const char *key = kind + is_section;
        apr_size_t length = strcspn(key, "|=}");
        const json_t *value =
            look_up(scope, apr_pstrmemdup(r->pool, key, length));
        apr_size_t count = repeats(value, key + length);

        ap_rwrite(text, (int)(tag - text), r);
        text = after_tag(tag);
        if (*kind == '/') {
            return;
        }
        if (!is_section) {
            ap_rputs(
                ap_escape_html(r->pool, print(value, key + length, r->pool)),
                r);
            continue;
        }
        for (apr_size_t i = 0; i < (*kind == '^' ? !count : count); i++) {
            scope_t inner = { json_is_array(value) ? json_array_get(value, i)
                                                   : value,
                              scope };

            fill(r, text, &inner);
        }
        text = after_section(text);
    }
    ap_rputs(text, r);
}

void template_send(request_rec *r, const char *text, const json_t *values)
{
    fill(r, text, &(scope_t){ values, NULL });
}
