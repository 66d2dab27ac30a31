/* A program defines the handlers of the lines that it enables. */
PROVIDE(Alarm = DefaultHandler);
PROVIDE(Software = DefaultHandler);
PROVIDE(NoiseLow = DefaultHandler);
PROVIDE(NoiseHigh = DefaultHandler);
