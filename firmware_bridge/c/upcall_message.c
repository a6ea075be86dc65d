#include "upcall_message.h"

#include "upcall_bytes.h"

enum { MARK_V1 = 0xB1, MARK_V2 = 0xB2, HEADER_BYTES = 8, NAME_MAX_BYTES = 32, LABEL_MAX_BYTES = 63 };
/* In version 1 a tag implies its length. In version 2 a length follows it. */
enum { V1_TIME = 0x01, V1_TALLY = 0x02, V1_HEARTBEAT = 0x03, V1_CLASS = 0x40, V1_DETECTION = 0x80 };
enum { CLASS = 1, DETECTIONS, TALLY, HEARTBEAT, CLASS_STATUSES, INSTANCE, EVIDENCE };
enum { HAS_TRACK = 0x40, LOW_BITS = 0x3F, MAX_SCORE = 250, STEPS_PER_OCTAVE = 200 };
enum { TIME_BYTES = 4, TALLY_BYTES = 12, V1_HEARTBEAT_BYTES = 48, HEARTBEAT_BYTES = 51 };
enum { DETECTION_BYTES = 10, TRACK_BYTES = 6, CLASS_STATUS_BYTES = 7, INSTANCE_BYTES = 2 };
enum { EVIDENCE_HEADER_BYTES = 18 };
enum { NO_THRESHOLD = 0xFFFF, NO_NOISE = 0x1FF, DBFS_OFFSET = 240 };

typedef enum { FOUND, ENDED, INVALID } read_result;

/* Return 2^(code / 200) - 1, without the maths library. */
static float decode_frequency_hz(uint32_t code)
{
    float value = (float)(UINT32_C(1) << code / STEPS_PER_OCTAVE), factor = 1.00347175f;
    for (code %= STEPS_PER_OCTAVE; code; code >>= 1, factor *= factor)
        if (code & 1) value *= factor;
    return value - 1;
}

/* Read the detection at `next`, in a group whose channel and track flag are in `flags`. */
static read_result read_detection(upcall_message *message, upcall_detection *out)
{
    const uint8_t *body = message->next;
    int length = DETECTION_BYTES + (message->flags & HAS_TRACK ? TRACK_BYTES : 0);
    if (length > message->group_end - body) return INVALID;
    message->next += length;
    uint32_t low = upcall_get(body + 7, 2) >> 4, high = upcall_get(body + 8, 2) & 0xFFF;
    if (high < low || body[5] > MAX_SCORE) return INVALID;
    out->label = message->label;
    out->start_unix_ms = (uint64_t)message->base_s * 1000 + upcall_get(body, 3) * 10;
    out->duration_ms = upcall_get(body + 3, 2) * 10;
    out->score = (float)body[5] / MAX_SCORE;
    out->snr_db = (float)body[6] / 2 - 40;
    out->low_hz = decode_frequency_hz(low);
    out->high_hz = decode_frequency_hz(high);
    out->channel = (uint8_t)((message->flags & LOW_BITS) + 1);
    out->has_track = message->flags & HAS_TRACK;
    for (unsigned i = 0; out->has_track && i < UPCALL_TRACK_POINTS; i++) {
        uint32_t four_points = upcall_get(body + DETECTION_BYTES + i / 4 * 3, 3);
        float fraction = (float)(four_points >> (18 - i % 4 * 6) & LOW_BITS) / LOW_BITS;
        out->track_hz[i] = out->low_hz + fraction * (out->high_hz - out->low_hz);
    }
    return FOUND;
}

/* Return the length that a version 1 tag implies, or -1 if the tag is unknown. */
static int get_v1_length(uint8_t tag)
{
    if (tag >= V1_DETECTION) return DETECTION_BYTES + (tag & HAS_TRACK ? TRACK_BYTES : 0);
    if (tag >= V1_CLASS) return tag & LOW_BITS;
    if (tag == V1_TIME) return TIME_BYTES;
    if (tag == V1_TALLY) return TALLY_BYTES;
    return tag == V1_HEARTBEAT ? V1_HEARTBEAT_BYTES : -1;
}

/* Each of these two consumes one record, or only its header if it holds detections. */
static bool read_v1_record(upcall_message *message, unsigned *heartbeat_count)
{
    uint8_t tag = *message->next;
    const uint8_t *body = message->next + 1;
    int length = get_v1_length(tag);
    if (length < 0 || length > message->end - body) return false;
    message->next = body + length;
    if (tag >= V1_DETECTION) {
        message->group_end = message->next;
        message->next = body;
        message->flags = tag;
        return message->label.bytes && message->has_base;
    }
    if (tag >= V1_CLASS) {
        message->label.bytes = body;
        message->label.length = (uint8_t)length;
    } else if (tag == V1_TIME) {
        message->base_s = upcall_get(body, TIME_BYTES);
        message->has_base = true;
    } else if (tag == V1_HEARTBEAT) {
        ++*heartbeat_count;
    }
    return tag != V1_TALLY || message->label.bytes;
}

static bool check_class_statuses(const uint8_t *entry, const uint8_t *end)
{
    while (end - entry >= CLASS_STATUS_BYTES) {
        int label_length = entry[CLASS_STATUS_BYTES - 1] & LOW_BITS;
        entry += CLASS_STATUS_BYTES;
        if (label_length > end - entry) return false;
        entry += label_length;
    }
    return entry == end;
}

static bool read_v2_record(upcall_message *message, unsigned *heartbeat_count)
{
    if (message->end - message->next < 2) return false;
    uint8_t tag = message->next[0], length = message->next[1];
    const uint8_t *body = message->next + 2;
    if (length > message->end - body) return false;
    message->next = body + length;
    if (tag == CLASS) {
        message->label.bytes = body;
        message->label.length = length;
        return length <= LABEL_MAX_BYTES;
    }
    if (tag == DETECTIONS) {
        if (length <= TIME_BYTES || !message->label.bytes) return false;
        message->base_s = upcall_get(body, TIME_BYTES);
        message->flags = body[TIME_BYTES];
        message->group_end = message->next;
        message->next = body + TIME_BYTES + 1;
    }
    if (tag == HEARTBEAT) return ++*heartbeat_count && length >= HEARTBEAT_BYTES;
    if (tag == TALLY) return length >= TALLY_BYTES && message->label.bytes;
    if (tag == EVIDENCE) return length >= EVIDENCE_HEADER_BYTES && message->label.bytes;
    if (tag == CLASS_STATUSES) return check_class_statuses(body, message->next);
    return tag != INSTANCE || length >= INSTANCE_BYTES; /* An unknown record is skipped. */
}

static read_result read_next(upcall_message *message, upcall_detection *out,
                             unsigned *heartbeat_count)
{
    while (message->next >= message->group_end) {
        if (message->next == message->end) return ENDED;
        if (!(message->is_v1 ? read_v1_record : read_v2_record)(message, heartbeat_count))
            return INVALID;
    }
    return read_detection(message, out);
}

static void rewind_message(upcall_message *message)
{
    message->next = message->group_end = message->name.bytes + message->name.length;
    message->label.bytes = NULL;
    message->has_base = false;
}

bool upcall_message_open(upcall_message *message, const uint8_t *bytes, size_t length)
{
    if (length < HEADER_BYTES + UPCALL_CRC_BYTES || length > UPCALL_MESSAGE_MAX) return false;
    if ((bytes[0] != MARK_V1 && bytes[0] != MARK_V2) || upcall_crc(bytes, length) != 0) return false;
    message->is_v1 = bytes[0] == MARK_V1;
    message->number = upcall_get(bytes + 1, 3);
    message->sequence = upcall_get(bytes + 4, 3);
    message->clock_unset = bytes[7] >> 7;
    message->name.bytes = bytes + HEADER_BYTES;
    message->name.length = bytes[7] & 0x7F;
    message->end = bytes + length - UPCALL_CRC_BYTES;
    if (message->name.length > NAME_MAX_BYTES) return false;
    if (message->name.length > message->end - message->name.bytes) return false;

    upcall_detection detection;
    unsigned heartbeat_count = 0;
    read_result result;
    rewind_message(message);
    do result = read_next(message, &detection, &heartbeat_count);
    while (result == FOUND);
    rewind_message(message);
    message->has_heartbeat = heartbeat_count > 0;
    return result == ENDED && heartbeat_count <= 1;
}

bool upcall_message_next(upcall_message *message, upcall_detection *detection)
{
    unsigned heartbeat_count = 0;
    return read_next(message, detection, &heartbeat_count) == FOUND;
}

static void read_class_status(const uint8_t *entry, upcall_class_status *out)
{
    uint32_t threshold = upcall_get(entry, 2), noise = upcall_get(entry + 5, 2) >> 6 & NO_NOISE;
    out->label.bytes = entry + CLASS_STATUS_BYTES;
    out->label.length = entry[CLASS_STATUS_BYTES - 1] & LOW_BITS;
    out->effort_s = upcall_get(entry + 2, 3);
    out->is_running = threshold != NO_THRESHOLD;
    out->threshold = (float)threshold / 10000;
    out->is_calibrated = entry[5] >> 7;
    out->has_noise = noise != NO_NOISE;
    out->noise_db = (float)noise / 2 - (out->is_calibrated ? 0 : DBFS_OFFSET);
}

bool upcall_message_get_class(const upcall_message *message, unsigned index,
                              upcall_class_status *status)
{
    if (message->is_v1 || !message->has_heartbeat) return false;
    const uint8_t *record = message->name.bytes + message->name.length;
    while (record < message->end) {
        const uint8_t *entry = record + 2, *end = entry + record[1];
        while (record[0] == CLASS_STATUSES && entry < end) {
            read_class_status(entry, status);
            if (!index--) return true;
            entry = status->label.bytes + status->label.length;
        }
        record = end;
    }
    return false;
}
