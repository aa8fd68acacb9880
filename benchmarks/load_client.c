/* An OSC load generator for a server on loopback, written in C to keep its overhead negligible. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

enum { MAX_IN_FLIGHT = 64, MAX_REPLY_BYTES = 512, RECEIVE_TIMEOUT_SECONDS = 2 };

static double get_monotonic_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}

static void sleep_until(double seconds) {
    struct timespec deadline = {(time_t)seconds, (long)((seconds - (time_t)seconds) * 1e9)};
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &deadline, NULL);
}

static const char *skip_osc_string(const char *string) {
    return string + strlen(string) / 4 * 4 + 4;
}

/* Sends `message_count` messages, cycling through `packets`, with at most `max_in_flight` pending.
   If `interval_seconds` is not 0, it sends one message per interval. Replies must arrive in order.
   Stores each round-trip time in `latency_seconds` and each first argument in `paths`. Returns the
   number of replies received before a timeout. */
long generate_load(int port, const char *packets, long packet_count, long packet_bytes,
                   long message_count, int max_in_flight, double interval_seconds,
                   double *latency_seconds, int *paths) {
    struct sockaddr_in server = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    struct timeval timeout = {RECEIVE_TIMEOUT_SECONDS, 0};
    int socket_fd = socket(AF_INET, SOCK_DGRAM, 0);
    connect(socket_fd, (struct sockaddr *)&server, sizeof server);
    setsockopt(socket_fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);

    struct mmsghdr send_headers[MAX_IN_FLIGHT] = {0}, receive_headers[MAX_IN_FLIGHT] = {0};
    struct iovec send_vectors[MAX_IN_FLIGHT], receive_vectors[MAX_IN_FLIGHT];
    char replies[MAX_IN_FLIGHT][MAX_REPLY_BYTES];
    for (int i = 0; i < MAX_IN_FLIGHT; i++) {
        receive_vectors[i] = (struct iovec){replies[i], MAX_REPLY_BYTES};
        send_headers[i].msg_hdr = (struct msghdr){.msg_iov = &send_vectors[i], .msg_iovlen = 1};
        receive_headers[i].msg_hdr = (struct msghdr){.msg_iov = &receive_vectors[i], .msg_iovlen = 1};
    }
    long sent_count = 0, reply_count = 0;
    double start_time = get_monotonic_seconds();
    while (reply_count < message_count) {
        if (interval_seconds) sleep_until(start_time + interval_seconds * sent_count);
        int batch_size = 0;
        double send_time = get_monotonic_seconds();
        while (sent_count < message_count && sent_count - reply_count < max_in_flight) {
            char *packet = (char *)packets + sent_count % packet_count * packet_bytes;
            send_vectors[batch_size++] = (struct iovec){packet, packet_bytes};
            latency_seconds[sent_count++] = send_time;
        }
        if (batch_size) sendmmsg(socket_fd, send_headers, batch_size, 0);
        int received_count =
            recvmmsg(socket_fd, receive_headers, sent_count - reply_count, MSG_WAITFORONE, NULL);
        if (received_count <= 0) break;
        double receive_time = get_monotonic_seconds();
        for (int i = 0; i < received_count; i++, reply_count++) {
            const char *type_tags = skip_osc_string(replies[i]);
            paths[reply_count] = ntohl(*(const int *)skip_osc_string(type_tags));
            latency_seconds[reply_count] = receive_time - latency_seconds[reply_count];
        }
    }
    close(socket_fd);
    return reply_count;
}
