/* Private to the library: big-endian numbers and the checksum. */
#ifndef UPCALL_BYTES_H
#define UPCALL_BYTES_H

#include <stddef.h>
#include <stdint.h>

#define UPCALL_CRC_BYTES 2

static inline uint32_t upcall_get(const uint8_t *bytes, unsigned count)
{
    uint32_t value = 0;
    while (count--) value = value << 8 | *bytes++;
    return value;
}

static inline void upcall_put(uint8_t *bytes, unsigned count, uint64_t value)
{
    for (; count--; value >>= 8) bytes[count] = (uint8_t)value;
}

/* CRC-16/CCITT-FALSE. Over bytes followed by their own CRC it gives zero. */
static inline uint16_t upcall_crc(const uint8_t *bytes, size_t length)
{
    uint32_t crc = 0xFFFF;
    while (length--) {
        crc ^= (uint32_t)*bytes++ << 8;
        for (int bit = 0; bit < 8; bit++) crc = (crc << 1 ^ (crc & 0x8000 ? 0x1021 : 0)) & 0xFFFF;
    }
    return (uint16_t)crc;
}

#endif
