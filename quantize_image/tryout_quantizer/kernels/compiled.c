/* The arithmetic of cpu.py for bfloat16, with the same bits, in plain loops that a compiler vectorizes.
 * numpy goes over each weight seven times, which costs more than reading, hashing and writing it. */

#include <stddef.h>
#include <stdint.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "safetensors is little-endian"
#endif

/* The loader picks the copy that suits the processor, so one build runs on all of them. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && __GNUC__ >= 12
#define ENTRY __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#elif defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__)
#define ENTRY __attribute__((target_clones("avx2", "default")))
#else
#define ENTRY
#endif
#define INLINE static inline __attribute__((always_inline))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

/* A checkpoint need not align its tensors. Weights are taken in pairs, which a shift and a mask widen. */
typedef uint16_t bfloat16 __attribute__((aligned(1), may_alias));
typedef uint32_t pair __attribute__((aligned(1), may_alias));
typedef union { float value; uint32_t bits; } word;

enum format { PACKED_INT8, PACKED_INT4, INT8, FP8 };
enum { DONE, LEFT_TO_NUMPY }; /* which has the errors, and divides by subnormal scales */
enum { INFINITE = 0x7F80, SMALLEST_NORMAL = 0x0080, EPSILON = 0x3C00 };
enum { TILE = 2048, CACHE_LINE = 32 }; /* in weights */

INLINE float value_of(uint32_t bits) { return (word){.bits = bits}.value; }
INLINE uint32_t bits_of(float value) { return (word){.value = value}.bits; }

INLINE uint32_t to_bfloat16(float value) {
    return (bits_of(value) + 0x7FFF + (bits_of(value) >> 16 & 1)) >> 16;
}

/* In a small float format, with ties to even. An exact -0 becomes +0. */
INLINE uint32_t nearest_code(float value, int width, int mantissa, int lowest_exponent, float largest) {
    uint32_t bits = MIN(bits_of(value) & 0x7FFFFFFF, bits_of(largest));
    uint32_t exponent = MAX(bits & 0x7F800000, (uint32_t)(127 + lowest_exponent) << 23);
    /* The last place of this sum is one step of the format. */
    uint32_t steps = bits_of(value_of(bits) + value_of(exponent + ((23 - mantissa) << 23))) & 0xFF;
    uint32_t code = (exponent >> (23 - mantissa)) - ((127 + lowest_exponent) << mantissa) + steps;
    return code | (bits_of(value) > 0x80000000 ? 1u << (width - 1) : 0);
}

INLINE uint16_t largest_of(const bfloat16 *weights, size_t count) {
    uint16_t largest = 0;
    for (size_t i = 0; i < count; i++) {
        uint16_t magnitude = weights[i] & 0x7FFF;
        largest = MAX(largest, magnitude);
    }
    return largest;
}

/* Turns each group's largest magnitude into its scale. */
INLINE int make_scales(uint16_t *scales, size_t count, enum format format) {
    float half_range = format == FP8 ? 448 : format == PACKED_INT4 ? 7.5 : 127.5;
    uint32_t largest = 0, smallest_scale = EPSILON;
    for (size_t i = 0; i < count; i++) {
        uint32_t scale = to_bfloat16(value_of((uint32_t)scales[i] << 16) / half_range);
        scale = scale ? scale : EPSILON;
        largest = MAX(largest, (uint32_t)scales[i]);
        smallest_scale = MIN(smallest_scale, scale);
        scales[i] = scale;
    }
    return largest >= INFINITE || smallest_scale < SMALLEST_NORMAL;
}

/* A quotient of two bfloat16 values is never near the middle of two others. So a product with the
 * reciprocal rounds to the same one, and ties need no care. */
INLINE uint32_t code_of(uint32_t weight, float reciprocal, enum format format) {
    float ratio = value_of((bits_of(value_of(weight) * reciprocal) + 0x8000) & 0xFFFF0000);
    if (format == FP8) return nearest_code(ratio, 8, 3, -6, 448);
    uint32_t half = format == PACKED_INT4 ? 8 : 128;
    /* The sum has the nearest integer in its low bits. Under a normal scale, no ratio rounds below -half. */
    uint32_t code = MIN(bits_of(ratio + (float)((3 << 22) + half)) & 0xFFFF, 2 * half - 1);
    return format == INT8 ? code ^ 0x80 : code;
}

INLINE void encode(const bfloat16 *weights, size_t count, uint16_t scale, enum format format,
                   uint8_t *restrict codes) {
    float reciprocal = 1 / value_of((uint32_t)scale << 16);
    for (size_t i = 0; i < count / 2; i++) {
        uint32_t both = ((const pair *)weights)[i];
        uint32_t low = code_of(both << 16, reciprocal, format);
        uint32_t high = code_of(both & 0xFFFF0000, reciprocal, format);
        if (format == PACKED_INT4) codes[i] = low | high << 4;
        else ((bfloat16 *)codes)[i] = low | high << 8;
    }
}

INLINE int in_groups(const bfloat16 *weights, size_t groups, size_t size, enum format format, uint8_t *codes,
                     uint16_t *scales) {
    size_t tile = MAX(TILE / size, 1); /* the second pass finds it in the nearest cache */
    for (size_t first = 0; first < groups; first += tile) {
        size_t end = MIN(first + tile, groups);
        for (size_t g = first; g < end; g++) scales[g] = largest_of(weights + g * size, size);
        if (make_scales(scales + first, end - first, format)) return LEFT_TO_NUMPY;
        for (size_t g = first; g < end; g++) {
            for (size_t i = 0; i < size; i += CACHE_LINE) __builtin_prefetch(weights + (g + tile) * size + i);
            size_t place = format == PACKED_INT4 ? g * size / 2 : g * size;
            encode(weights + g * size, size, scales[g], format, codes + place);
        }
    }
    return DONE;
}

ENTRY int quantize_groups(const bfloat16 *weights, size_t groups, size_t size, enum format format,
                          uint8_t *codes, uint16_t *scales) {
    /* With constants, each case becomes loops of its own with no branch in them. */
#define CASE(f, s) if (format == f && size == s) return in_groups(weights, groups, s, f, codes, scales)
    CASE(PACKED_INT8, 128); CASE(PACKED_INT8, 64); CASE(PACKED_INT8, 32);
    CASE(PACKED_INT4, 128); CASE(PACKED_INT4, 64); CASE(PACKED_INT4, 32);
    if (format == INT8) return in_groups(weights, groups, size, INT8, codes, scales);
    if (format == FP8) return in_groups(weights, groups, size, FP8, codes, scales);
    return LEFT_TO_NUMPY;
}

ENTRY int quantize_blocks(const bfloat16 *weights, size_t rows, size_t columns, size_t height, size_t width,
                          uint8_t *codes, uint16_t *scales) {
    size_t across = (columns + width - 1) / width;
    for (size_t top = 0; top < rows; top += height, scales += across) {
        size_t bottom = MIN(top + height, rows);
        for (size_t b = 0; b < across; b++) scales[b] = 0;
        for (size_t row = top; row < bottom; row++)
            for (size_t b = 0, left = 0; b < across; b++, left += width) {
                uint16_t largest = largest_of(weights + row * columns + left, MIN(width, columns - left));
                scales[b] = MAX(scales[b], largest);
            }
        if (make_scales(scales, across, FP8)) return LEFT_TO_NUMPY;
        for (size_t row = top; row < bottom; row++)
            for (size_t b = 0, left = 0; b < across; b++, left += width) {
                size_t at = row * columns + left;
                encode(weights + at, MIN(width, columns - left), scales[b], FP8, codes + at);
            }
    }
    return DONE;
}

ENTRY int quantize_nvfp4(const bfloat16 *weights, size_t groups, float global_scale, uint8_t *restrict codes,
                         uint8_t *restrict scales) {
    float divisor_of[128]; /* each FP8 scale */
    for (uint32_t code = 0; code < 128; code++)
        divisor_of[code] = (code < 8 ? code / 512.0f : value_of((code + (120 << 3)) << 20)) / global_scale;
    for (size_t first = 0; first < groups; first += TILE / 16) {
        size_t count = MIN(TILE / 16, groups - first);
        const pair *pairs = (const pair *)(weights + first * 16);
        uint32_t of_pair[TILE / 2], overall = 0;
        float divisors[TILE / 2];
        for (size_t i = 0; i < count * 8; i++)
            of_pair[i] = MAX(pairs[i] << 16 & 0x7FFF0000, pairs[i] & 0x7FFF0000);
        for (size_t g = 0; g < count; g++) {
            uint32_t largest = 0;
            for (size_t i = 0; i < 8; i++) largest = MAX(largest, of_pair[g * 8 + i]);
            overall = MAX(overall, largest);
            float scale = value_of(to_bfloat16(value_of(largest) / 6) << 16) * global_scale;
            uint32_t code = nearest_code(scale, 8, 3, -6, 448);
            scales[first + g] = code ? code : 0x20; /* 0.125 */
        }
        if (overall >> 16 >= INFINITE) return LEFT_TO_NUMPY;
        for (size_t g = 0; g < count; g++)
            for (size_t i = 0; i < 8; i++) divisors[g * 8 + i] = divisor_of[scales[first + g]];
        for (size_t i = 0; i < count * 8; i++) {
            uint32_t low = nearest_code(value_of(pairs[i] << 16) / divisors[i], 4, 1, 0, 6);
            uint32_t high = nearest_code(value_of(pairs[i] & 0xFFFF0000) / divisors[i], 4, 1, 0, 6);
            codes[first * 8 + i] = low | high << 4;
        }
    }
    return DONE;
}
