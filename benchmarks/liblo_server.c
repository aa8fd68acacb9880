/* The C baseline for osc.py: liblo's server loop, a scalar traversal and planetree's reply format.
   Usage: liblo_server FRAMES.f32 DIMENSIONS. Prints its port, and exits after 60 idle seconds. */
#include <lo/lo.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { IDLE_TIMEOUT_MS = 60000 };

static float frames[1 << 22];
static lo_server server;

static int handle_input(const char *address, const char *types, lo_arg **x, int dimensions,
                    lo_message message, void *user_data) {
    int path = 1;
    for (float is_leaf = 0; !is_leaf;) {
        const float *frame = frames + (path - 1) * (2 * dimensions + 2);
        float sum = 0;
        for (int i = 0; i < dimensions; i++) sum += (x[i]->f - frame[i]) * frame[dimensions + i];
        path = 2 * path + !(sum > 0);
        is_leaf = frame[2 * dimensions + !(sum > 0)];
    }
    char label[12];
    snprintf(label, sizeof label, "%d", path);
    lo_send_from(lo_message_get_source(message), server, LO_TT_IMMEDIATE, "/planetree/tree/out",
                 "isf", path, label, 1.0f);
    return 0;
}

int main(int argc, char **argv) {
    char types[512] = {0};
    memset(types, 'f', atoi(argv[2]));
    if (!fread(frames, 1, sizeof frames, fopen(argv[1], "rb"))) return 1;
    server = lo_server_new(NULL, NULL);
    lo_server_add_method(server, "/planetree/tree/in", types, handle_input, NULL);
    printf("%d\n", lo_server_get_port(server));
    fflush(stdout);
    while (lo_server_recv_noblock(server, IDLE_TIMEOUT_MS)) {}
}
