"""Keras and TensorFlow.js topologies, which are read but never written."""
