/* The microcontroller's end of upcall's serial link. C99, with no allocation and no libc.
 * Call it from one thread of control, and not from an interrupt or from its own hooks. */
#ifndef UPCALL_LINK_H
#define UPCALL_LINK_H

#include "upcall_message.h"

#ifdef __cplusplus
extern "C" {
#endif

#define UPCALL_COMMAND_MAX 270
#define UPCALL_RETRY_MS 2000

typedef struct {
    bool has_time, has_position, has_battery;
    uint64_t unix_ms;
    int32_t latitude_e7, longitude_e7; /* Degrees north and east, times ten million. */
    uint16_t battery_mv;
} upcall_status;

/* Only `write` is required. */
typedef struct {
    /* Send these bytes to the bridge, or copy them to a queue that does. */
    void (*write)(void *context, const uint8_t *bytes, size_t length);
    /* A message for the shore. Return true once it is stored: the bridge then deletes it.
     * After false it is retransmitted later. */
    bool (*message)(void *context, const uint8_t *bytes, size_t length);
    /* Fill in the current readings. Every has_ flag is initially false. */
    void (*status)(void *context, upcall_status *status);
    /* The shutdown that you requested is done: the log is closed and synced. */
    void (*halted)(void *context);
} upcall_hooks;

/* Private. Give it static storage. */
typedef struct {
    const upcall_hooks *hooks;
    void *context;
    uint32_t sent_ms, last_message;
    uint16_t received, command_length, command_token;
    bool has_last_message, wants_shutdown, send_now;
    uint8_t input[3 + UPCALL_MESSAGE_MAX + 2 + 2]; /* Header, payload, CRC, COBS. */
    uint8_t command[3 + UPCALL_COMMAND_MAX + 2];
} upcall_link;

/* Call at start-up, and each time that you switch the computer on. */
void upcall_link_init(upcall_link *link, const upcall_hooks *hooks, void *context);

/* Pass on the bytes from the UART, in chunks of any size. The hooks are called from here. */
void upcall_link_receive(upcall_link *link, const uint8_t *bytes, size_t length);

/* Call a few times a second with a clock that may wrap. It sends requests, and repeats them. */
void upcall_link_tick(upcall_link *link, uint32_t now_ms);

/* Copies a command from the shore, to be repeated until the bridge acknowledges it.
 * False if it is empty or too long, or the last one is still unacknowledged. */
bool upcall_link_send_command(upcall_link *link, const uint8_t *bytes, size_t length);

/* Requests a clean shutdown, and repeats the request until `halted` is called. */
void upcall_link_request_shutdown(upcall_link *link);

#ifdef __cplusplus
}
#endif
#endif
