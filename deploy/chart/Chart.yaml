apiVersion: v2
name: slicewright
description: Runs TPU and GPU jobs through Kueue and JobSet
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
keywords: [tpu, gpu, kueue, jobset]
