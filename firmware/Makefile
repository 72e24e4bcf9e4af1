# Builds the sketch for an Uno, and the emulator that runs it, with Debian's packages:
#   gcc-avr avr-libc binutils-avr arduino-core-avr libsimavr-dev libelf-dev gcc

ARDUINO ?= /usr/share/arduino/hardware/arduino/avr
BUILD ?= build
SKETCH ?= TrimtabBoard/TrimtabBoard.ino

CORE := $(ARDUINO)/cores/arduino
CORE_FILES := wiring.c wiring_analog.c wiring_digital.c hooks.c main.cpp abi.cpp Print.cpp \
	HardwareSerial.cpp HardwareSerial0.cpp
AVR := -mmcu=atmega328p -DF_CPU=16000000L -DARDUINO=10807 -DARDUINO_AVR_UNO -DARDUINO_ARCH_AVR -Os \
	-ffunction-sections -fdata-sections -I$(CORE) -I$(ARDUINO)/variants/standard
AVR_CXX := $(AVR) -std=gnu++11 -fno-exceptions -fno-threadsafe-statics

all: $(BUILD)/sketch.hex $(BUILD)/uno

$(BUILD)/%.c.o: $(CORE)/%.c | $(BUILD)
	avr-gcc $(AVR) -c $< -o $@

$(BUILD)/%.cpp.o: $(CORE)/%.cpp | $(BUILD)
	avr-g++ $(AVR_CXX) -c $< -o $@

$(BUILD)/sketch.elf: $(SKETCH) TrimtabBoard/TrimtabLink.h $(CORE_FILES:%=$(BUILD)/%.o)
	avr-g++ $(AVR_CXX) -Wall -Wextra -Werror -x c++ $< -x none $(filter %.o,$^) -Wl,--gc-sections -lm -o $@

$(BUILD)/sketch.hex: $(BUILD)/sketch.elf
	avr-objcopy -O ihex -R .eeprom $< $@

$(BUILD)/uno: emulator/uno.c | $(BUILD)
	$(CC) -O2 -Wall $< -lsimavr -lelf -lutil -o $@

$(BUILD):
	mkdir -p $@

.PHONY: all
