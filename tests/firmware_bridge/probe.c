/* Lets the tests call the C library through ctypes without knowing the layout of its structs. */
#include "upcall_link.h"

size_t get_link_size(void) { return sizeof(upcall_link); }

/* Sixteen numbers for each detection. Returns how many there are, or -1 for a bad message. */
int read_detections(const uint8_t *bytes, size_t length, double *out)
{
    upcall_message message;
    upcall_detection call;
    int count = 0;
    if (!upcall_message_open(&message, bytes, length)) return -1;
    for (; upcall_message_next(&message, &call); count++) {
        *out++ = (double)(call.start_unix_ms % 1000000);
        *out++ = call.duration_ms;
        *out++ = call.score;
        *out++ = call.snr_db;
        *out++ = call.low_hz;
        *out++ = call.high_hz;
        *out++ = call.channel;
        *out++ = message.sequence;
        for (int i = 0; i < UPCALL_TRACK_POINTS; i++) *out++ = call.has_track ? call.track_hz[i] : 0;
    }
    return count;
}

/* Five numbers for each class of a heartbeat, with 999 for no value. Returns how many there are. */
int read_classes(const uint8_t *bytes, size_t length, double *out)
{
    upcall_message message;
    upcall_class_status status;
    unsigned count = 0;
    if (!upcall_message_open(&message, bytes, length)) return -1;
    for (; upcall_message_get_class(&message, count, &status); count++) {
        *out++ = status.is_running ? status.threshold : 999;
        *out++ = status.effort_s;
        *out++ = status.has_noise ? status.noise_db : 999;
        *out++ = status.is_calibrated;
        *out++ = status.label.length ? status.label.bytes[0] : 0;
    }
    return (int)count;
}
