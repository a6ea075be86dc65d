/* Reads the detections and classes in a message from the bridge. C99, with no allocation and no libc.
 * A controller that only forwards messages does not need to call this. */
#ifndef UPCALL_MESSAGE_H
#define UPCALL_MESSAGE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define UPCALL_MESSAGE_MAX 340
#define UPCALL_TRACK_POINTS 8

/* UTF-8 inside the message's own bytes, with no terminating zero. */
typedef struct {
    const uint8_t *bytes;
    uint8_t length;
} upcall_text;

typedef struct {
    upcall_text label;
    uint64_t start_unix_ms;
    uint32_t duration_ms;
    float score, snr_db, low_hz, high_hz;
    float track_hz[UPCALL_TRACK_POINTS]; /* Set only if has_track. */
    bool has_track;
    uint8_t channel; /* Counts from 1. */
} upcall_detection;

/* One class in a heartbeat. */
typedef struct {
    upcall_text label;
    uint32_t effort_s;
    float threshold; /* Valid only if is_running. */
    float noise_db;  /* Valid only if has_noise. In dB re 1 uPa if is_calibrated, or else dBFS. */
    bool is_running, has_noise, is_calibrated;
} upcall_class_status;

typedef struct {
    upcall_text name;
    uint32_t number, sequence;
    bool clock_unset, has_heartbeat;

    /* Private. */
    const uint8_t *next, *group_end, *end;
    upcall_text label;
    uint32_t base_s;
    uint8_t flags;
    bool has_base, is_v1;
} upcall_message;

/* Checks the whole message. False if it is corrupt, or of a version other than 1 or 2.
 * The bytes must outlive `message` and the detections read from it. */
bool upcall_message_open(upcall_message *message, const uint8_t *bytes, size_t length);

/* Reads the next detection of a message that opened. False after the last. */
bool upcall_message_next(upcall_message *message, upcall_detection *detection);

/* Reads the heartbeat's class at `index`, from 0. False past the last, and for version 1. */
bool upcall_message_get_class(const upcall_message *message, unsigned index,
                              upcall_class_status *status);

#ifdef __cplusplus
}
#endif
#endif
