"""Follow, save and resume Keras's `fit`. This loads only once the script has imported Keras."""
