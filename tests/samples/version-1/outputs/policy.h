/* A 2 tanh network for Pendulum-v1, exported by toddle.
 *
 * C99 or C++, with no allocation. Link with -lm. Call toddle_reset before each episode, then toddle_act each step.
 * The numbers of an observation:
 *   0 to 2: the observation, unscaled
 */
#ifndef TODDLE_POLICY_H
#define TODDLE_POLICY_H

#include <math.h>
#include <stddef.h>

#define TODDLE_OBSERVATIONS 3
#define TODDLE_ACTIONS 1

/* An AVR has little RAM, so there the tables of floats stay in flash. */
#ifdef __AVR__
#include <avr/pgmspace.h>
#define TODDLE_FLASH PROGMEM
#define TODDLE_READ(place) pgm_read_float(&(place))
#else
#define TODDLE_FLASH
#define TODDLE_READ(place) (place)
#endif

typedef struct {
    int failed; /* 1 if the last step's outputs were not finite; its action is then that of zero outputs */
} toddle_state;

static const float toddle_weights_0[6] TODDLE_FLASH = {
    -0.8366555f, -0.467273f, 1.9104441f, -1.8647954f, 0.6841971f, 1.2408102f,
};
static const float toddle_biases_0[2] TODDLE_FLASH = {
    -2.3571186f, 1.2234067f,
};
static const float toddle_weights_1[2] TODDLE_FLASH = {
    -2.454339f, -0.5542292f,
};
static const float toddle_biases_1[1] TODDLE_FLASH = {
    0.11701888f,
};
static const float toddle_action_middle[1] TODDLE_FLASH = {
    0.0f,
};
static const float toddle_action_half[1] TODDLE_FLASH = {
    2.0f,
};
static const float toddle_action_bounded[1] TODDLE_FLASH = {
    1.0f,
};
static const float toddle_action_low[1] TODDLE_FLASH = {
    -2.0f,
};
static const float toddle_action_high[1] TODDLE_FLASH = {
    2.0f,
};

static inline void toddle_reset(toddle_state *state) {
    state->failed = 0;
}

static inline void toddle_multiply(const float *x, size_t fan_in, const float *weights, float *y, size_t units) {
    for (size_t j = 0; j < units; j++) y[j] = 0.0f;
    for (size_t i = 0; i < fan_in; i++)
        for (size_t j = 0; j < units; j++) y[j] += x[i] * TODDLE_READ(weights[i * units + j]);
}

/* Reads TODDLE_OBSERVATIONS numbers and writes TODDLE_ACTIONS. */
static inline void toddle_act(toddle_state *state, const float *observation, float *action) {
    float x[3], y[3];
    for (size_t i = 0; i < 3; i++) x[i] = observation[i];

    toddle_multiply(x, 3, toddle_weights_0, y, 2);
    for (size_t i = 0; i < 2; i++) y[i] += TODDLE_READ(toddle_biases_0[i]);
    for (size_t i = 0; i < 2; i++) x[i] = tanhf(y[i]);

    toddle_multiply(x, 2, toddle_weights_1, y, 1);
    for (size_t i = 0; i < 1; i++) y[i] += TODDLE_READ(toddle_biases_1[i]);

    state->failed = 0;
    for (size_t i = 0; i < 1; i++) state->failed |= !isfinite(y[i]);
    for (size_t i = 0; i < 1; i++) x[i] = state->failed ? 0.0f : y[i];
    for (size_t i = 0; i < 1; i++) {
        float value = TODDLE_READ(toddle_action_bounded[i]) > 0.0f ? TODDLE_READ(toddle_action_half[i]) * tanhf(x[i]) : x[i];
        value += TODDLE_READ(toddle_action_middle[i]);
        action[i] = fminf(fmaxf(value, TODDLE_READ(toddle_action_low[i])), TODDLE_READ(toddle_action_high[i]));
    }
}

#endif
