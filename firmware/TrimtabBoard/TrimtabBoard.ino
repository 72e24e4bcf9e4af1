// Six PWM outputs in percent and six analog inputs in volts, for an Uno or a Nano.
// To fit it to your rig, change the table and the two functions. TrimtabLink.h needs no changes.

#include "TrimtabLink.h"

const uint8_t PWM_PINS[] = {3, 5, 6, 9, 10, 11};
const uint8_t INPUTS = 6;
const float REFERENCE_VOLTS = 5.0;
const uint8_t SAMPLES = 8;

// Lowest, highest, and the value from power-on until trimtab sends one.
const trimtab::Output OUTPUTS[] = {
    {0, 100, 0}, {0, 100, 0}, {0, 100, 0}, {0, 100, 0}, {0, 100, 0}, {0, 100, 0},
};

// Returns the value that the output really has now, which trimtab reads back.
float setOutput(uint8_t channel, float percent) {
  const int duty = lround(percent * 2.55);
  analogWrite(PWM_PINS[channel], duty);
  return duty / 2.55;
}

// Return NAN for a measurement that failed. Keep it short: the dead-man timer waits for it.
float readInput(uint8_t channel) {
  long sum = 0;
  for (uint8_t sample = 0; sample < SAMPLES; sample++) sum += analogRead(A0 + channel);
  return sum * REFERENCE_VOLTS / (1023.0 * SAMPLES);
}

trimtab::Link<sizeof OUTPUTS / sizeof *OUTPUTS, INPUTS> host(Serial, OUTPUTS, setOutput, readInput);

void setup() {
  host.begin();
  Serial.begin(115200);
}

void loop() { host.serve(); }
