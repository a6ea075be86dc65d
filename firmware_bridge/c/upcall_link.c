#include "upcall_link.h"

#include "upcall_bytes.h"

enum { VERSION = 1, HEADER_BYTES = 3, OVERHEAD = HEADER_BYTES + UPCALL_CRC_BYTES };
enum { ACK = 1, MESSAGE, POLL, STATUS, COMMAND, SHUTDOWN, HALTED };
enum { STATUS_BYTES = 16, MAX_RUN_LENGTH = 254 };

/* Completes a frame whose payload is already in place, and writes it as COBS, run by run. */
static void send_frame(upcall_link *link, uint8_t kind, uint16_t token, uint8_t *frame,
                       size_t payload_length)
{
    static const uint8_t zero = 0;
    size_t length = HEADER_BYTES + payload_length;
    frame[0] = (uint8_t)(VERSION << 4 | kind);
    upcall_put(frame + 1, 2, token);
    upcall_put(frame + length, UPCALL_CRC_BYTES, upcall_crc(frame, length));
    length += UPCALL_CRC_BYTES;

    link->hooks->write(link->context, &zero, 1);
    for (size_t start = 0; start <= length;) {
        size_t run = 0;
        while (run < MAX_RUN_LENGTH && start + run < length && frame[start + run]) run++;
        uint8_t code = (uint8_t)(run + 1);
        link->hooks->write(link->context, &code, 1);
        if (run) link->hooks->write(link->context, frame + start, run);
        start += run + (run < MAX_RUN_LENGTH);
    }
    link->hooks->write(link->context, &zero, 1);
}

static void send_empty_frame(upcall_link *link, uint8_t kind, uint16_t token)
{
    uint8_t frame[OVERHEAD];
    send_frame(link, kind, token, frame, 0);
}

static void send_status(upcall_link *link)
{
    upcall_status status;
    status.has_time = status.has_position = status.has_battery = false;
    if (link->hooks->status) link->hooks->status(link->context, &status);

    uint8_t frame[OVERHEAD + STATUS_BYTES], *payload = frame + HEADER_BYTES;
    upcall_put(payload, 6, status.has_time ? status.unix_ms : UINT64_MAX);
    upcall_put(payload + 6, 4,
               status.has_position ? (uint32_t)status.latitude_e7 + 900000000u : UINT32_MAX);
    upcall_put(payload + 10, 4,
               status.has_position ? (uint32_t)status.longitude_e7 + 1800000000u : UINT32_MAX);
    upcall_put(payload + 14, 2, status.has_battery ? status.battery_mv : UINT16_MAX);
    send_frame(link, STATUS, 0, frame, STATUS_BYTES);
}

/* A message whose acknowledgement was lost is retransmitted: acknowledge it, but deliver it once. */
static void handle_message(upcall_link *link, uint16_t token, const uint8_t *bytes, size_t length)
{
    if (length < UPCALL_CRC_BYTES || !link->hooks->message) return;
    uint32_t message_crc = upcall_get(bytes + length - UPCALL_CRC_BYTES, UPCALL_CRC_BYTES);
    uint32_t identity = (uint32_t)token << 16 | message_crc;
    bool repeated = link->has_last_message && link->last_message == identity;
    if (!repeated && !link->hooks->message(link->context, bytes, length)) return;
    link->has_last_message = true;
    link->last_message = identity;
    send_empty_frame(link, ACK, token);
}

/* Decodes COBS in place. Returns the new length, or 0 if the bytes are not COBS. */
static size_t decode_cobs(uint8_t *bytes, size_t length)
{
    size_t from = 0, to = 0;
    while (from < length) {
        size_t run = bytes[from++] - 1u;
        if (run > length - from) return 0;
        for (size_t i = 0; i < run; i++) bytes[to++] = bytes[from++];
        if (run < MAX_RUN_LENGTH && from < length) bytes[to++] = 0;
    }
    return to;
}

static void handle_frame(upcall_link *link)
{
    const uint8_t *frame = link->input;
    size_t length = decode_cobs(link->input, link->received);
    if (length < OVERHEAD || length > OVERHEAD + UPCALL_MESSAGE_MAX) return;
    if (upcall_crc(frame, length) != 0 || frame[0] >> 4 != VERSION) return;
    uint16_t token = (uint16_t)upcall_get(frame + 1, 2);
    switch (frame[0] & 0xF) {
    case MESSAGE:
        handle_message(link, token, frame + HEADER_BYTES, length - OVERHEAD);
        break;
    case POLL:
        send_status(link);
        break;
    case ACK:
        if (token == link->command_token) link->command_length = 0;
        break;
    case HALTED:
        if (link->wants_shutdown && link->hooks->halted) link->hooks->halted(link->context);
        link->wants_shutdown = false;
        break;
    default:
        break;
    }
}

void upcall_link_init(upcall_link *link, const upcall_hooks *hooks, void *context)
{
    link->hooks = hooks;
    link->context = context;
    link->sent_ms = link->last_message = 0;
    link->received = link->command_length = link->command_token = 0;
    link->has_last_message = link->wants_shutdown = link->send_now = false;
}

void upcall_link_receive(upcall_link *link, const uint8_t *bytes, size_t length)
{
    /* A count one past the buffer marks a frame that is too long, until the next zero. */
    for (size_t i = 0; i < length; i++) {
        if (bytes[i] == 0) {
            if (link->received <= sizeof link->input) handle_frame(link);
            link->received = 0;
        } else if (link->received < sizeof link->input) {
            link->input[link->received++] = bytes[i];
        } else {
            link->received = sizeof link->input + 1;
        }
    }
}

void upcall_link_tick(upcall_link *link, uint32_t now_ms)
{
    if (!link->send_now && now_ms - link->sent_ms < UPCALL_RETRY_MS) return;
    link->send_now = false;
    link->sent_ms = now_ms;
    if (link->command_length)
        send_frame(link, COMMAND, link->command_token, link->command, link->command_length);
    if (link->wants_shutdown) send_empty_frame(link, SHUTDOWN, 0);
}

bool upcall_link_send_command(upcall_link *link, const uint8_t *bytes, size_t length)
{
    if (link->command_length || length == 0 || length > UPCALL_COMMAND_MAX) return false;
    for (size_t i = 0; i < length; i++) link->command[HEADER_BYTES + i] = bytes[i];
    link->command_length = (uint16_t)length;
    link->command_token++;
    link->send_now = true;
    return true;
}

void upcall_link_request_shutdown(upcall_link *link)
{
    link->wants_shutdown = link->send_now = true;
}
