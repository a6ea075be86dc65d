/* A buoy's controller, simulated by a POSIX machine on a pseudo-terminal.
 *
 * It prints the terminal's name and then each message, as hexadecimal for `upcall shore`.
 * Type a command from `upcall command` to pass it to the bridge, or "shutdown". */
#define _XOPEN_SOURCE 700

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <termios.h>
#include <time.h>
#include <unistd.h>

#include "upcall_link.h"

static uint64_t read_clock_ms(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

static void write_uart(void *uart, const uint8_t *bytes, size_t length)
{
    if (write(*(int *)uart, bytes, length) < 0) perror("write");
}

static bool forward_message(void *uart, const uint8_t *bytes, size_t length)
{
    (void)uart;
    upcall_message message;
    upcall_detection call;
    if (upcall_message_open(&message, bytes, length))
        while (upcall_message_next(&message, &call))
            fprintf(stderr, "%.*s, score %.2f\n", call.label.length, (const char *)call.label.bytes,
                    (double)call.score);
    for (size_t i = 0; i < length; i++) printf("%02x", bytes[i]);
    return puts("") >= 0 && fflush(stdout) == 0;
}

/* Real firmware reads its GPS receiver and its ADC here. */
static void fill_status(void *uart, upcall_status *status)
{
    (void)uart;
    status->has_time = status->has_position = status->has_battery = true;
    status->unix_ms = read_clock_ms(CLOCK_REALTIME);
    status->latitude_e7 = 423500000;
    status->longitude_e7 = -703000000;
    status->battery_mv = 12600;
}

static void cut_power(void *uart)
{
    (void)uart;
    fputs("halted\n", stderr);
    exit(0);
}

static void handle_input_line(upcall_link *link, const char *line)
{
    uint8_t command[UPCALL_COMMAND_MAX];
    size_t length = 0, digits = strspn(line, "0123456789abcdefABCDEF");
    for (; length < sizeof command && length < digits / 2; length++)
        sscanf(line + 2 * length, "%2hhx", &command[length]);
    if (strcmp(line, "shutdown\n") == 0)
        upcall_link_request_shutdown(link);
    else if (!upcall_link_send_command(link, command, length))
        fputs("not sent: invalid command, or the previous one is unacknowledged\n", stderr);
}

/* The slave is held open, without echo, so that the bridge can close and reopen it. */
static int open_uart(void)
{
    int uart = posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK);
    if (uart < 0 || grantpt(uart) || unlockpt(uart)) return -1;
    int slave_fd = open(ptsname(uart), O_RDWR | O_NOCTTY);
    struct termios mode;
    if (slave_fd < 0 || tcgetattr(slave_fd, &mode)) return -1;
    mode.c_iflag = mode.c_oflag = mode.c_lflag = 0;
    return tcsetattr(slave_fd, TCSANOW, &mode) ? -1 : uart;
}

int main(void)
{
    static const upcall_hooks hooks = {write_uart, forward_message, fill_status, cut_power};
    static upcall_link link;
    int uart = open_uart();
    if (uart < 0) {
        perror("pseudo-terminal");
        return 1;
    }
    fprintf(stderr, "%s\n", ptsname(uart));
    setvbuf(stdin, NULL, _IONBF, 0); /* Or a second line could wait where poll cannot see it. */
    upcall_link_init(&link, &hooks, &uart);

    struct pollfd inputs[] = {{uart, POLLIN, 0}, {STDIN_FILENO, POLLIN, 0}};
    while (poll(inputs, 2, 100) >= 0) {
        uint8_t bytes[64];
        char line[2 * UPCALL_COMMAND_MAX + 2];
        ssize_t length = inputs[0].revents ? read(uart, bytes, sizeof bytes) : 0;
        if (length > 0) upcall_link_receive(&link, bytes, (size_t)length);
        if (inputs[1].revents) {
            if (fgets(line, sizeof line, stdin))
                handle_input_line(&link, line);
            else
                inputs[1].fd = -1;
        }
        upcall_link_tick(&link, (uint32_t)read_clock_ms(CLOCK_MONOTONIC));
    }
    return 1;
}
