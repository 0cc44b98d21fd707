//! Compiles the schemas of what a namenode stores, and of what it says to other namenodes.

include!("../proto/schema/compile.rs");

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let schemas = protox::compile(["edits.proto", "raft.proto", "records.proto"], ["schema", "../proto/schema"])?;
    schema_compiler("::trimaran_proto")
        .extern_path(".trimaran.api", "::trimaran_proto::api")
        .extern_path(".trimaran.datanode", "::trimaran_proto::datanode")
        .boxed(".trimaran.records.Inode.extras")
        .boxed(".trimaran.edits.Edit.findings")
        .boxed(".trimaran.edits.Edit.duty")
        .compile_fds(schemas)?;
    println!("cargo::rerun-if-changed=schema");
    println!("cargo::rerun-if-changed=../proto/schema");
    Ok(())
}
