// Walks the biped for 20 moves, with an Arduino in the Pi's place on the I2C wires. See docs/export.md.

#include <Wire.h>
#include "walker.h"  // toddle export walker --robot robot.toml --out walker.h

const uint8_t MPU = 0x68, PCA = 0x40, CHANNELS[4] = TODDLE_CHANNELS;

void setRegister(uint8_t device, uint8_t address, uint8_t value) {
  Wire.beginTransmission(device);
  Wire.write(address);
  Wire.write(value);
  Wire.endTransmission();
}

bool readChip(float *chip) {
  Wire.beginTransmission(MPU);
  Wire.write(0x3B);
  if (Wire.endTransmission(false) || Wire.requestFrom(MPU, (uint8_t)6) != 6) return false;
  for (int i = 0; i < 3; i++) {
    uint16_t high = Wire.read();
    chip[i] = (int16_t)(high << 8 | Wire.read()) * (9.80665f / 16384);
  }
  return true;
}

void send(const float *angles) {  // or NULL, which releases the servos
  for (int i = 0; i < 4; i++) {
    uint16_t ticks = angles ? toddle_pulse_us(angles[i]) * 25 / 122 : 0x1000;
    Wire.beginTransmission(PCA);
    const uint8_t bytes[] = {uint8_t(6 + 4 * CHANNELS[i]), 0, 0, lowByte(ticks), highByte(ticks)};
    Wire.write(bytes, sizeof bytes);
    Wire.endTransmission();
  }
}

void setup() {
  toddle_state state;
  float chip[3], angles[4];
  Wire.begin();
  Wire.setWireTimeout();
  setRegister(MPU, 0x6B, 0);    // wake up
  setRegister(MPU, 0x1A, 4);    // the 21 Hz filter, as simulated
  setRegister(PCA, 0x00, 0x10); // sleep,
  setRegister(PCA, 0xFE, 121);  // set 50 Hz,
  setRegister(PCA, 0x00, 0x20); // and wake up
  toddle_reset(&state);
  toddle_home(angles);
  send(angles);
  delay(1000);
  unsigned long start = millis();
  for (unsigned long move = 1; move <= 20 && readChip(chip) && !toddle_fallen(chip); move++) {
    toddle_walk(&state, chip, angles);
    send(angles);
    while (millis() - start < move * TODDLE_MOVE_MS) {}
  }
  send(NULL);
}

void loop() {}
