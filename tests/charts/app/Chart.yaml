apiVersion: v2
name: app
description: An application in the shapes that public charts have
version: 1.0.0
