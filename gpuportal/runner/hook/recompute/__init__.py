"""Keep a Keras train step within a memory budget by recomputing activations.

The model is never touched. TensorFlow traces the step as it would anyway, and a copy of the traced function runs in its
place, in which the gradient ops read twins of the forward ops, made just before they are needed. Only ops without state
get a twin, and it reads the very tensors that its original read. So no random number is drawn twice, no variable is
written twice, and the gradients are summed in the same order, whatever the layers or the train_step do.
"""
