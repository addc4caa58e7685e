apiVersion: v2
name: freshet
description: A streaming SQL database, with its clusters as StatefulSets
type: application
version: 0.1.0
appVersion: 0.1.0
