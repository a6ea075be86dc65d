/* A libFuzzer target for the C library. Each input is tried as given and with a valid CRC. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "upcall_bytes.h"
#include "upcall_link.h"

/* Reading every byte lets the sanitizer see an out-of-bounds pointer. */
static volatile uint8_t sink;

static void read_bytes(void *context, const uint8_t *bytes, size_t length)
{
    (void)context;
    while (length--) sink = *bytes++;
}

static bool read_message(void *context, const uint8_t *bytes, size_t length)
{
    upcall_message message;
    upcall_detection call;
    if (!upcall_message_open(&message, bytes, length)) return length % 2;
    read_bytes(context, message.name.bytes, message.name.length);
    while (upcall_message_next(&message, &call)) {
        read_bytes(context, call.label.bytes, call.label.length);
        assert(call.score >= 0 && call.score <= 1 && call.low_hz <= call.high_hz);
    }
    return true;
}

static void receive_cobs_frame(upcall_link *link, const uint8_t *frame, size_t length)
{
    upcall_link_receive(link, (const uint8_t *)"", 1);
    for (size_t start = 0; start <= length;) {
        uint8_t code = 1;
        while (code < 255 && start + code - 1 < length && frame[start + code - 1]) code++;
        upcall_link_receive(link, &code, 1);
        upcall_link_receive(link, frame + start, code - 1u);
        start += code - (code == 255);
    }
    upcall_link_receive(link, (const uint8_t *)"", 1);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length)
{
    static const upcall_hooks hooks = {read_bytes, read_message, NULL, NULL};
    upcall_link link;
    uint8_t *checked = malloc(length + UPCALL_CRC_BYTES);
    memcpy(checked, data, length);
    upcall_put(checked + length, UPCALL_CRC_BYTES, upcall_crc(data, length));

    read_message(NULL, data, length);
    read_message(NULL, checked, length + UPCALL_CRC_BYTES);
    upcall_link_init(&link, &hooks, NULL);
    upcall_link_send_command(&link, data, length);
    upcall_link_request_shutdown(&link);
    upcall_link_tick(&link, 0);
    upcall_link_receive(&link, data, length);
    receive_cobs_frame(&link, checked, length + UPCALL_CRC_BYTES);
    receive_cobs_frame(&link, checked, length + UPCALL_CRC_BYTES);
    upcall_link_tick(&link, UPCALL_RETRY_MS);
    free(checked);
    return 0;
}
