// The board's side of trimtab's framed protocol. ../README.md describes the frames.

#pragma once

#include <Arduino.h>
#ifdef __AVR__
#include <avr/wdt.h>
#endif

namespace trimtab {

struct Output {
  float low, high, safe;
};

template <uint8_t OUTPUT_COUNT, uint8_t INPUT_COUNT>
class Link {
  static_assert(OUTPUT_COUNT <= 32 && INPUT_COUNT <= 32, "at most 32 outputs and 32 inputs");

 public:
  using Setter = float (*)(uint8_t channel, float value);
  using Reader = float (*)(uint8_t channel);

  Link(Stream &port, const Output *outputs, Setter set, Reader read)
      : port_(port), outputs_(outputs), set_(set), read_(read) {}

  // Call this first in setup(): until then the outputs are undefined.
  void begin() {
    for (uint8_t channel = 0; channel < OUTPUT_COUNT; channel++) safe_[channel] = outputs_[channel].safe;
    fallBack();
#ifdef __AVR__
    // A sketch that hangs could not run the dead-man timer, so the chip resets instead.
    MCUSR = 0;
    wdt_enable(WDTO_2S);
#endif
  }

  // Call this from loop(), which must never block. It takes one byte, so a flood cannot starve the timer.
  void serve() {
#ifdef __AVR__
    wdt_reset();
#endif
    if (commanded_ && millis() - fedAt_ >= deadMan_) fallBack();
    if (port_.available()) receive(port_.read());
  }

 private:
  static const uint8_t VERSION = 1;
  static const uint8_t END = 0xC0, ESCAPE = 0xDB, ESCAPED_END = 0xDC, ESCAPED_ESCAPE = 0xDD;
  static const uint8_t HEAD_SIZE = 3, CHECKSUM_SIZE = 4, DEAD_MAN_SIZE = 4;

  struct __attribute__((packed)) Setting {
    uint8_t channel;
    float value, safe;
  };

  static uint32_t crc32(uint32_t crc, uint8_t byte) {
    crc = ~crc ^ byte;
    for (uint8_t bit = 0; bit < 8; bit++) crc = crc & 1 ? (crc >> 1) ^ 0xEDB88320UL : crc >> 1;
    return ~crc;
  }

  void fallBack() {
    commanded_ = false;
    for (uint8_t channel = 0; channel < OUTPUT_COUNT; channel++) actual_[channel] = set_(channel, safe_[channel]);
  }

  void receive(uint8_t byte) {
    if (byte == END) {
      if (!damaged_ && !escaped_ && intact()) obey(frame_ + HEAD_SIZE, length_ - HEAD_SIZE - CHECKSUM_SIZE);
      length_ = 0;
      damaged_ = escaped_ = false;
      return;
    }
    if (escaped_) {
      damaged_ |= byte != ESCAPED_END && byte != ESCAPED_ESCAPE;
      byte = byte == ESCAPED_END ? END : ESCAPE;
      escaped_ = false;
    } else if (byte == ESCAPE) {
      escaped_ = true;
      return;
    }
    if (length_ < sizeof frame_) {
      frame_[length_++] = byte;
    } else {
      damaged_ = true;
    }
  }

  bool intact() const {
    if (length_ < HEAD_SIZE + CHECKSUM_SIZE) return false;
    uint32_t crc = 0;
    for (uint16_t at = 0; at < length_ - CHECKSUM_SIZE; at++) crc = crc32(crc, frame_[at]);
    return memcmp(&crc, frame_ + length_ - CHECKSUM_SIZE, CHECKSUM_SIZE) == 0;
  }

  void obey(const uint8_t *body, uint16_t size) {
    const bool wasCommanded = commanded_;
    switch (frame_[0]) {
      case 'H':
        beginAnswer('h', VERSION);
        put(OUTPUT_COUNT);
        put(INPUT_COUNT);
        for (uint8_t channel = 0; channel < OUTPUT_COUNT; channel++) {
          put(outputs_[channel].low);
          put(outputs_[channel].high);
        }
        break;
      case 'S':
        beginAnswer(apply(body, size) ? 's' : 'e', wasCommanded);
        break;
      case 'R':
        beginAnswer('r', wasCommanded);
        for (uint8_t channel = 0; channel < OUTPUT_COUNT; channel++) put(actual_[channel]);
        for (uint8_t channel = 0; channel < INPUT_COUNT; channel++) put(read_(channel));
        break;
      case 'B':
        fedAt_ = millis();
        beginAnswer('b', wasCommanded);
        break;
      case 'X':
        commanded_ = false;
        beginAnswer('x', wasCommanded);
        break;
      case 'a' ... 'z':  // our own answer, echoed by the line
        return;
      default:
        beginAnswer('e', wasCommanded);
    }
    put(uint32_t(crc_));
    port_.write(END);
  }

  // All or nothing: one bad setting leaves every output as it was.
  bool apply(const uint8_t *body, uint16_t size) {
    if (size < DEAD_MAN_SIZE || (size - DEAD_MAN_SIZE) % sizeof(Setting)) return false;
    uint32_t deadMan;
    memcpy(&deadMan, body, DEAD_MAN_SIZE);
    const Setting *first = reinterpret_cast<const Setting *>(body + DEAD_MAN_SIZE);
    const Setting *last = reinterpret_cast<const Setting *>(body + size);
    if (deadMan == 0) return false;
    for (const Setting *one = first; one < last; one++) {
      if (!allowed(one->channel, one->value) || !allowed(one->channel, one->safe)) return false;
    }
    for (const Setting *one = first; one < last; one++) {
      safe_[one->channel] = one->safe;
      actual_[one->channel] = set_(one->channel, one->value);
    }
    commanded_ = true;
    deadMan_ = deadMan;
    fedAt_ = millis();
    return true;
  }

  // NaN fails both comparisons.
  bool allowed(uint8_t channel, float value) const {
    return channel < OUTPUT_COUNT && value >= outputs_[channel].low && value <= outputs_[channel].high;
  }

  void beginAnswer(uint8_t kind, uint8_t firstByte) {
    port_.write(END);
    crc_ = 0;
    put(kind);
    put(frame_[1]);  // the request's sequence number
    put(frame_[2]);
    put(firstByte);
  }

  template <typename Value>
  void put(Value value) {
    const uint8_t *bytes = reinterpret_cast<const uint8_t *>(&value);
    for (uint8_t at = 0; at < sizeof value; at++) {
      uint8_t byte = bytes[at];
      crc_ = crc32(crc_, byte);
      if (byte == END || byte == ESCAPE) {
        port_.write(ESCAPE);
        byte = byte == END ? ESCAPED_END : ESCAPED_ESCAPE;
      }
      port_.write(byte);
    }
  }

  Stream &port_;
  const Output *outputs_;
  Setter set_;
  Reader read_;
  float actual_[OUTPUT_COUNT], safe_[OUTPUT_COUNT];
  bool commanded_ = false;  // the outputs hold trimtab's values, and the dead-man timer runs
  uint32_t deadMan_ = 0, fedAt_ = 0, crc_ = 0;
  uint8_t frame_[HEAD_SIZE + DEAD_MAN_SIZE + OUTPUT_COUNT * sizeof(Setting) + CHECKSUM_SIZE];
  uint16_t length_ = 0;
  bool escaped_ = false, damaged_ = false;
};

}  // namespace trimtab
