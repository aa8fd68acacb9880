/* The baseline for evaluator.py: traverses one point at a time, on the UGen's buffer layout. */
#include <stddef.h>
#include <stdint.h>

void compute_paths(const float *frames, size_t dimensions, const float *points, size_t point_count,
                   int32_t *paths)
{
    for (size_t row = 0; row < point_count; row++) {
        const float *point = points + row * dimensions;
        size_t path = 1;
        float is_leaf;
        do {
            const float *frame = frames + (path - 1) * (2 * dimensions + 2);
            float sum = 0;
            for (size_t i = 0; i < dimensions; i++)
                sum += (point[i] - frame[i]) * frame[dimensions + i];
            int side = sum > 0 ? 0 : 1;
            is_leaf = frame[2 * dimensions + side];
            path = 2 * path + side;
        } while (is_leaf == 0);
        paths[row] = (int32_t)path;
    }
}
