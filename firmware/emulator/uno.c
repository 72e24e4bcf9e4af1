// Runs a sketch on an emulated Uno, no faster than real time, with its serial port on a pty.
//
//   uno SKETCH.elf
//
// It prints the pty's path, then a line whenever an output changes: the board's time in milliseconds,
// the time at which it last got a byte, and the duty (0 to 255) of pins 3, 5, 6, 9, 10 and 11.
// SIGUSR1 presses the reset button. Each analog input sees 0.6 of its own output and 0.2 of the next.

#define _GNU_SOURCE
#include <fcntl.h>
#include <pty.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include <simavr/avr_adc.h>
#include <simavr/avr_uart.h>
#include <simavr/sim_avr.h>
#include <simavr/sim_elf.h>

#define HERTZ 16000000
#define CYCLES_PER_MS (HERTZ / 1000)
#define MILLIVOLTS 5000
#define PINS 6

// The ATmega328P's registers behind each PWM pin, by data address.
static const struct {
  int control, timer_bit, compare, port, port_bit;
} pins[PINS] = {
    {0xB0, 5, 0xB4, 0x2B, 3}, {0x44, 5, 0x48, 0x2B, 5}, {0x44, 7, 0x47, 0x2B, 6},
    {0x80, 7, 0x88, 0x25, 1}, {0x80, 5, 0x8A, 0x25, 2}, {0xB0, 7, 0xB3, 0x25, 3},
};

static avr_t *avr;
static int line, uart_has_room = 1;
static unsigned long long now_ms, heard_ms;
static volatile sig_atomic_t reset_pressed;

static avr_irq_t *uart(int which) { return avr_io_getirq(avr, AVR_IOCTL_UART_GETIRQ('0'), which); }

static void on_byte(avr_irq_t *irq, uint32_t value, void *unused) {
  const uint8_t byte = value;
  if (write(line, &byte, 1) < 0) return;  // with nobody listening, bytes are lost
}

static void on_flow(avr_irq_t *irq, uint32_t value, void *has_room) { uart_has_room = has_room != NULL; }

static void on_reset(int signal) { reset_pressed = 1; }

static void quieten_uart(void) {
  uint32_t flags = 0;
  avr_ioctl(avr, AVR_IOCTL_UART_SET_FLAGS('0'), &flags);
}

static int duty(int pin) {
  const uint8_t *data = avr->data;
  if (data[pins[pin].control] >> pins[pin].timer_bit & 1) return data[pins[pin].compare];
  return data[pins[pin].port] >> pins[pin].port_bit & 1 ? 255 : 0;
}

// Reports the outputs only once they have stood for a millisecond, so as not to catch a vector half set.
static void follow_outputs(void) {
  static int before[PINS], shown[PINS] = {-1};
  int duties[PINS];
  for (int pin = 0; pin < PINS; pin++) duties[pin] = duty(pin);
  for (int pin = 0; pin < PINS; pin++) {
    const double level = (0.6 * duties[pin] + 0.2 * duties[(pin + 1) % PINS]) / 255;
    avr_raise_irq(avr_io_getirq(avr, AVR_IOCTL_ADC_GETIRQ, ADC_IRQ_ADC0 + pin), level * MILLIVOLTS);
  }
  if (!memcmp(duties, before, sizeof duties) && memcmp(duties, shown, sizeof duties)) {
    printf("%llu %llu", now_ms, heard_ms);
    for (int pin = 0; pin < PINS; pin++) printf(" %d", duties[pin]);
    printf("\n");
    memcpy(shown, duties, sizeof duties);
  }
  memcpy(before, duties, sizeof duties);
}

// Time that was lost on a busy machine is not made up, which would shorten the sketch's time-outs.
static void keep_pace(void) {
  static long long due;
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  const long long now = time.tv_sec * 1000000LL + time.tv_nsec / 1000;
  due = (due < now - 10000 ? now : due) + 1000;
  if (due > now) usleep(due - now);
}

int main(int count, char **arguments) {
  static elf_firmware_t firmware;
  // simavr prints its own notes on standard output.
  const int output = dup(STDOUT_FILENO);
  dup2(STDERR_FILENO, STDOUT_FILENO);
  if (count != 2 || elf_read_firmware(arguments[1], &firmware)) {
    fprintf(stderr, "usage: uno SKETCH.elf\n");
    return 2;
  }
  avr = avr_make_mcu_by_name("atmega328p");
  avr_init(avr);
  avr_load_firmware(avr, &firmware);
  avr->frequency = HERTZ;
  avr->vcc = avr->avcc = avr->aref = MILLIVOLTS;
  quieten_uart();
  avr_irq_register_notify(uart(UART_IRQ_OUTPUT), on_byte, NULL);
  avr_irq_register_notify(uart(UART_IRQ_OUT_XON), on_flow, avr);
  avr_irq_register_notify(uart(UART_IRQ_OUT_XOFF), on_flow, NULL);
  signal(SIGUSR1, on_reset);
  fflush(stdout);
  dup2(output, STDOUT_FILENO);

  int far_end;
  struct termios raw = {0};
  cfmakeraw(&raw);
  if (openpty(&line, &far_end, NULL, &raw, NULL)) return perror("openpty"), 1;
  fcntl(line, F_SETFL, O_NONBLOCK);
  printf("%s\n", ttyname(far_end));

  for (;; now_ms++) {
    if (reset_pressed) {
      reset_pressed = 0;
      avr_reset(avr);
      quieten_uart();
    }
    for (uint8_t byte; uart_has_room && read(line, &byte, 1) == 1; heard_ms = now_ms) {
      avr_raise_irq(uart(UART_IRQ_INPUT), byte);
    }
    for (const avr_cycle_count_t began = avr->cycle; avr->cycle - began < CYCLES_PER_MS;) {
      if (avr_run(avr) == cpu_Crashed) return 1;
    }
    follow_outputs();
    fflush(stdout);
    keep_pace();
  }
}
