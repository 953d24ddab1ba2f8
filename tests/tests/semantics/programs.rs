// Each test's name, its program, and what runs the job. The tests of verbs include this list too.
programs! {
    send_modes: "send_modes", passes;
    matching: "matching", passes;
    cancel: "cancel", passes;
    completion: "completion", passes;
    bursts: "bursts", passes;
    bulk: "bulk", passes;
    requests: "requests", passes;
    partitioned: "partitioned", passes;
    flow_control: "flow_control", passes;
    idle_sender: "idle_sender", |job| passes(job.arg(tempfile::tempdir().unwrap().path()));

    constructors: "constructors", passes;
    datatypes: "datatypes", passes;
    large_counts: "large_counts", passes;

    collectives: "collectives", passes;
    reductions: "reductions", passes;
    operations: "operations", passes;
    collective_forms: "collective_forms", passes;

    communicators: "communicators", passes;
    intercommunicators: "intercommunicators", passes;
    topologies: "topologies", passes;
    attributes: "attributes", passes;
    groups: "groups", passes;
    error_handlers: "error_handlers", passes;
    bad_input: "bad_input", passes;

    lifetime: "lifetime", passes;
    thread_single: "threads", |job| passes(job.arg("single"));
    thread_funneled: "threads", |job| passes(job.arg("funneled"));
    thread_serialized: "threads", |job| passes(job.arg("serialized"));
    thread_multiple: "threads", |job| passes(job.arg("multiple"));
    interval_timer: "interval_timer", passes;
    children: "children", passes;
}
