apiVersion: v2
name: chaos
description: The objects that the chaos run gives it as values
version: 0.1.0
