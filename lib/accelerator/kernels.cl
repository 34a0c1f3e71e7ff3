// The accelerator's four units. The host defines P_K, P_CH, P_NUM, LANES, RUN, `Control` and the enums.
//
// A launch covers one stage: dimension 0 is the work in a tile, 1 the tile, and 2 the image. Each image has
// its own maps. Portable OpenCL has no pipes, so a FIFO is a buffer with `room` words for each tile.

#define SLAB (P_CH > P_NUM ? P_CH : P_NUM)
#define JOINED(name, width) name##width
#define WIDE(name, width) JOINED(name, width)
#define VECTOR(name) WIDE(name, LANES)
#define PARTS (P_NUM / LANES)

typedef VECTOR(int) Sums;
typedef VECTOR(uchar) Bytes;

#define TILE_ARGUMENTS global const Control *program, uint first_tile
#define THIS_TILE program[first_tile + get_global_id(1)]
#define FIFO_START(room) ((get_global_id(2) * get_global_size(1) + get_global_id(1)) * (room))
#define MAP_WORD(address) (get_global_id(2) * map_words + (address) - first_map)

// A work item moves one row of one plane. The buffer is (slab, row, column, channel).
kernel void read_tile(TILE_ARGUMENTS, global const uchar *maps, uint first_map, uint map_words,
                 global int *buffer, uint room) {
    const Control tile = THIS_TILE;
    const uint plane = get_global_id(0) / tile.rows, row = get_global_id(0) % tile.rows;
    if (plane >= tile.planes) return;
    const uint channel = plane * P_NUM;
    maps += MAP_WORD(tile.input + plane * tile.plane_stride + row * tile.row_stride) * P_NUM;
    buffer += (FIFO_START(room) + (channel / SLAB * tile.slab + row * tile.pitch) * P_K) * SLAB + channel % SLAB;
    for (uint column = 0; column < tile.columns; column++)
        for (uint part = 0; part < PARTS; part++)
            VECTOR(vstore)(VECTOR(convert_int)(VECTOR(vload)(column * PARTS + part, maps)), part,
                           buffer + column * SLAB);
}

// To the nearest integer, and a half to the even one. A true comparison of vectors is −1.
Sums rounded(Sums sums, Sums shifts) {
    const Sums whole = sums >> shifts, twice_rest = (sums & (((Sums)1 << shifts) - 1)) * 2;
    return whole - (twice_rest + (whole & 1) > ((Sums)1 << shifts));
}

// A work item makes RUN pixels for LANES kernels of one group. What lies past the tile meets zero weights.
kernel void convolve_tile(TILE_ARGUMENTS, global const uchar *constants, global const int *buffer, uint in_room,
                     global Bytes *fifo, uint room) {
    const Control tile = THIS_TILE;
    const uint pixels = tile.out_rows * tile.out_columns, runs = (pixels + RUN - 1) / RUN;
    const uint part = get_global_id(0) % PARTS, run = get_global_id(0) / PARTS % runs;
    const uint group = get_global_id(0) / PARTS / runs;
    if (group >= tile.groups) return;
    global const Bytes *word = (global const Bytes *)constants + (tile.weights + group * tile.group_words) * PARTS + part;
    buffer += FIFO_START(in_room) * SLAB;

    Sums bias = 0, sums[RUN];
    for (int byte = 0; byte < 4; byte++, word += PARTS) bias |= VECTOR(convert_int)(*word) << 8 * byte;
    const Sums shifts = VECTOR(convert_int)(*word);
    word += PARTS;
    global const int *corners[RUN];
    #pragma unroll
    for (uint each = 0; each < RUN; each++) {
        const uint pixel = min(run * RUN + each, pixels - 1), stride = tile.column_step * P_K + tile.column_turn;
        corners[each] = buffer + (pixel / tile.out_columns * tile.row_step * P_K + pixel % tile.out_columns * stride) * SLAB;
        sums[each] = 0;
    }

    for (uint slab = 0; slab < tile.slabs; slab++)
        for (uint slice = 0; slice < tile.slices; slice++)
            for (uint row = 0; row < tile.kernel_rows; row++)
                for (uint tap = 0; tap < tile.chunks * P_K; tap++) {
                    const size_t first = ((slab * tile.slab + row * tile.pitch) * P_K + tap) * SLAB + slice * P_CH;
                    for (size_t channel = first; channel < first + P_CH; channel++, word += PARTS) {
                        const Sums weights = VECTOR(convert_int)(VECTOR(as_char)(*word));
                        #pragma unroll
                        for (uint each = 0; each < RUN; each++) sums[each] += weights * corners[each][channel];
                    }
                }

    const int zero = tile.rounding == SIGNED ? 128 : 0;
    fifo += FIFO_START(room) * PARTS + part;
    #pragma unroll
    for (uint each = 0; each < RUN; each++) {
        if (run * RUN + each >= pixels) break;
        // Unsigned, because the bias may have wrapped.
        const Sums total = VECTOR(as_int)(VECTOR(as_uint)(sums[each]) + VECTOR(as_uint)(bias));
        if (tile.rounding == SUMS)
            for (int byte = 0; byte < 4; byte++)
                fifo[(4 * group + byte) * PARTS] = VECTOR(convert_uchar)(total >> 8 * byte & 255);
        else
            fifo[(group * pixels + run * RUN + each) * PARTS] =
                VECTOR(convert_uchar)(clamp(rounded(total, shifts), -zero, 255 - zero) + zero);
    }
}

uchar mean(int sum, const Control *tile) {
    const long divisor = tile->mean_divisor;
    const long dividend = (sum - (long)tile->mean_zeros) * (1L << tile->mean_shift) + tile->mean_signed * 128 * divisor;
    const long whole = max(dividend, 0L) / divisor, rest = max(dividend, 0L) % divisor;
    return min(whole + (2 * rest + whole % 2 > divisor), 255L);
}

// A work item makes one row of one group's output.
kernel void pool_tile(TILE_ARGUMENTS, global const Bytes *in, uint in_room, global Bytes *out, uint room) {
    const Control tile = THIS_TILE;
    const uint row = get_global_id(0), width = tile.out_columns * PARTS;
    if (row >= tile.groups * tile.output_rows) return;
    in += FIFO_START(in_room) * PARTS;
    out += (FIFO_START(room) + row * tile.output_columns) * PARTS;
    for (uint place = 0; place < tile.output_columns * PARTS; place++) {
        if (tile.pool == NONE) {
            out[place] = in[row * tile.output_columns * PARTS + place];
        } else if (tile.pool == MAX) {
            global const Bytes *corner = in + 2 * row * width + place / PARTS * PARTS + place;
            out[place] = max(max(corner[0], corner[PARTS]), max(corner[width], corner[width + PARTS]));
        } else {
            Sums held = 0;
            for (uint each = place; each < tile.out_rows * width; each += PARTS) {
                const Sums next = VECTOR(convert_int)(in[row * tile.out_rows * width + each]);
                held = tile.pool == GLOBAL_MAX ? max(held, next) : held + next;
            }
            int lanes[LANES];
            VECTOR(vstore)(held, 0, lanes);
            for (uint lane = 0; lane < LANES; lane++)
                ((global uchar *)(out + place))[lane] = tile.pool == GLOBAL_MAX ? lanes[lane] : mean(lanes[lane], &tile);
        }
    }
}

// A work item stores one row of one group.
kernel void write_tile(TILE_ARGUMENTS, global const Bytes *fifo, uint room, global Bytes *maps, uint first_map,
                  uint map_words) {
    const Control tile = THIS_TILE;
    const uint group = get_global_id(0) / tile.output_rows, row = get_global_id(0) % tile.output_rows;
    if (group >= tile.groups) return;
    fifo += (FIFO_START(room) + get_global_id(0) * tile.output_columns) * PARTS;
    maps += MAP_WORD(tile.output + group * tile.output_plane_stride + row * tile.output_row_stride) * PARTS;
    for (uint place = 0; place < tile.output_columns * PARTS; place++) maps[place] = fifo[place];
}
